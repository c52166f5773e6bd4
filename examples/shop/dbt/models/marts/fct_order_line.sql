{{ config(materialized='incremental', unique_key='line_id') }}

select l.line_id, l.order_id, l.customer_id, c.name as customer_name, l.sku, l.quantity, l.amount_eur, l.ordered_at
from {{ ref('int_order_lines') }} l
join {{ ref('stg_customers') }} c on c.customer_id = l.customer_id
{% if is_incremental() %}
where l.line_id > (select coalesce(max(line_id), 0) from {{ this }})
{% endif %}
