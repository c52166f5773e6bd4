select line_id, order_id, sku, quantity::int as quantity, ordered_at
from {{ source('raw', 'order_items') }}
