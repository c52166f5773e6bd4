select i.line_id, i.order_id, o.customer_id, i.sku, i.quantity, i.amount * f.rate as amount_eur, i.ordered_at
from {{ ref('int_items_priced') }} i
join {{ ref('stg_orders') }} o on o.order_id = i.order_id
join {{ source('raw', 'fx_rates') }} f on f.currency = o.currency
