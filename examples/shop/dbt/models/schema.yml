version: 2

sources:
  - name: raw
    schema: raw
    tables: [{name: orders}, {name: order_items}, {name: customers}, {name: fx_rates}]

models:
  - name: stg_orders
    columns:
      - {name: order_id, data_tests: [unique]}
      - name: status
        data_tests:
          - accepted_values: {arguments: {values: [paid, shipped]}}
  - name: stg_customers
    columns:
      - name: email
        data_tests:
          - not_null: {config: {severity: warn}}
  - name: fct_order_line
    description: One row per order line
    config: {meta: {owner: analytics-team}}
    columns:
      - {name: line_id, data_tests: [unique, not_null]}
