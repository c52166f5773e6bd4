# Each name ends in the status that dbt-core 1.10 gave that test on shop.sql.
version: 2
sources:
  - name: crm
    schema: raw
    tables:
      - name: customers
        identifier: crm_customers
        columns:
          - name: email
            tests:
              - unique: {name: repeated_nulls_pass}
              - not_null: {name: old_style_severity_warn, severity: warn}
              - not_null: {name: old_style_where_pass, where: id = 1}
seeds:
  - name: countries
    columns:
      - name: code
        data_tests:
          - accepted_values: {name: text_like_a_boolean_pass, values: ['NO', DE]}
models:
  - name: orders
    data_tests:
      - unique: {name: expression_fail, arguments: {column_name: "country || '-'"}}
      - unique: {name: expression_pass, column_name: "id * 2"}
      - not_null: {name: table_level_fail, column_name: status}
    columns:
      - name: customer_id
        data_type: integer
        data_tests:
          - relationships: {name: orphan_fail, arguments: {to: "source('crm', 'customers')", field: id}}
          - relationships:
              name: orphan_filtered_pass
              to: source('crm', 'customers')
              field: id
              config: {where: id <> 4}
      - name: country
        data_tests:
          - relationships:
              name: orphans_under_the_limit_warn
              arguments: {to: ref('countries'), field: code}
              config: {error_if: ">2"}
          - relationships:
              name: orphans_at_the_limit_fail
              arguments: {to: ref('countries'), field: code}
              config: {error_if: ">=2", where: id > 0}
      - name: status
        data_tests:
          - accepted_values: {name: doubled_quote_pass, arguments: {values: [paid, lost, "won''t pay"]}}
          - accepted_values: {name: unlisted_fail, arguments: {values: [paid]}}
          - accepted_values:
              name: counts_values_not_rows_pass
              arguments: {values: [paid]}
              config: {error_if: ">2", warn_if: ">2"}
          - test_name: not_null
            name: long_form_warn
            config: {severity: WARN}
      - name: priority
        data_tests:
          - accepted_values: {name: quoted_numbers_pass, values: [1, 2, 3]}
          - accepted_values: {name: bare_numbers_fail, values: [1, 2], quote: false}
          - accepted_values: {name: bare_sql_pass, values: [1, 2, 1 + 2], quote: false}
      - name: coupon
        data_tests:
          - unique: {name: repeat_fail}
          - unique: {name: repeat_filtered_pass, config: {where: id < 5}}
          - unique: {name: counts_keys_not_rows_pass, config: {severity: warn, warn_if: ">1"}}
      - name: paid
        data_tests:
          - accepted_values: {name: booleans_pass, values: [true, false]}
          - accepted_values: {name: bare_boolean_fail, values: [true], quote: false}
