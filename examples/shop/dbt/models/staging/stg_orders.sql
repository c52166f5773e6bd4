{{ config(materialized='view') }}

select order_id, customer_id, status, currency
from {{ source('raw', 'orders') }}
