select day, visitors from {{ source('raw', 'visits') }}
