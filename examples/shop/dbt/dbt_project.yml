name: shop
version: "1.0.0"
profile: shop

flags:
  send_anonymous_usage_stats: false

models:
  shop:
    +materialized: table
    staging: {+schema: staging}
    intermediate: {+schema: intermediate}
    marts: {+schema: marts}

seeds:
  shop: {+schema: seeds}
