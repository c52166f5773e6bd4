apiVersion: v3.1.0
kind: DataContract
id: customers
name: Published customers
version: 1.0.0
status: active
schema:
  - name: customers
    physicalName: published.customers
    properties:
      - {name: customer_id, logicalType: integer}
      - {name: email, logicalType: string, required: true}
