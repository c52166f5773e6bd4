select customer_id, name, email
from {{ ref('snap_customers') }}
where dbt_valid_to is null
