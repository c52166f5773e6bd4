select line_id, order_id, sku, quantity::int as quantity
from {{ source('raw', 'order_items') }}
