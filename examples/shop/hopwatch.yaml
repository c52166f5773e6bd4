warehouses:
  analytics:
    url: ${WAREHOUSE_URL}
datasets:
  - table: marts.fct_order_line
    warehouse: analytics
    time_column: ordered_at
    checks:
      - {type: freshness, max_age: 30h}
    slos:
      - {indicator: freshness, target: 0.995, consumer: stock planner, consequence: shelves are refilled late}
contracts:
  folder: contracts
