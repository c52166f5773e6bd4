name: visits
version: "1.0.0"
profile: visits

flags:
  send_anonymous_usage_stats: false

models:
  visits:
    +materialized: table
