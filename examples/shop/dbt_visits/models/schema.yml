version: 2

groups:
  - {name: growth, owner: {name: growth-team}}

sources:
  - name: raw
    schema: raw
    tables:
      - name: visits
      - name: fx_rates
        config:
          loaded_at_field: loaded_at
          freshness: {error_after: {count: 12, period: hour}}

models:
  - name: total_visits
    config: {group: growth}

exposures:
  - name: footfall
    type: dashboard
    owner: {name: store-managers}
    depends_on: ["ref('total_visits')"]
