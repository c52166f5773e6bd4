warehouses:
  analytics:
    url: ${WAREHOUSE_URL}
contracts:
  folder: contracts
