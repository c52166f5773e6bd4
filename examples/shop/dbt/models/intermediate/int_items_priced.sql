{{ config(materialized='ephemeral') }}

select i.line_id, i.order_id, i.sku, i.quantity, i.quantity * p.price as amount, i.ordered_at
from {{ ref('stg_order_items') }} i
join {{ ref('products') }} p on p.sku = i.sku
