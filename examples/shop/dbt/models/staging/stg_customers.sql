select customer_id, name, email
from {{ source('raw', 'customers') }}
