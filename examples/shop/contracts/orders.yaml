apiVersion: v3.1.0
kind: DataContract
id: orders
name: Published orders
version: 1.0.0
status: active
schema:
  - name: orders
    physicalName: published.orders
    properties:
      - {name: order_id, logicalType: integer, unique: true}
      - name: currency
        logicalType: string
        quality:
          - name: known_currency
            metric: invalidValues
            arguments: {validValues: [EUR, USD]}
            mustBe: 0
    quality:
      - {name: has_rows, metric: rowCount, mustBeGreaterThan: 0}
