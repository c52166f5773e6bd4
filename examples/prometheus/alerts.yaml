# Prometheus rules that watch Hopwatch itself, for a scrape job named hopwatch. docs/metrics.md lists the metrics.
# Every replica reports the same figures from the store, so those rules take one value over all of them.
groups:
  - name: hopwatch
    rules:
      - alert: HopwatchNotReady
        expr: absent(hopwatch_ready{job="hopwatch"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No Hopwatch server can store events, and senders drop them.

      - alert: HopwatchReplicaNotReady
        expr: up{job="hopwatch"} == 0 or hopwatch_ready == 0
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} is down or cannot write to the store."

      # Raise the limit if sweep_every is over a minute.
      - alert: HopwatchNotSweeping
        expr: min by (job) (hopwatch_last_sweep_age_seconds) > 300
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Hopwatch has stopped sweeping, so it opens no incidents.

      - alert: HopwatchAlertsStuck
        expr: max by (job) (hopwatch_oldest_unsent_alert_age_seconds) > 600
        labels: {severity: page}
        annotations:
          summary: An alert has waited for over ten minutes. Run `hopwatch alerts undelivered`.

      - alert: HopwatchAlertsGivenUp
        expr: max by (job) (delta(hopwatch_deliveries{state="failed"}[1h])) > 0
        labels: {severity: warn}
        annotations:
          summary: An alert was never delivered. Run `hopwatch alerts undelivered`.

      - alert: HopwatchRefusingEvents
        expr: sum by (job) (increase(hopwatch_events_total{result="refused"}[15m])) > 0
        labels: {severity: warn}
        annotations:
          summary: Events were refused, and are lost. The log has the sender and the reason.

      - alert: HopwatchSheddingLoad
        expr: sum by (job) (rate(hopwatch_http_responses_total{door="ingest", status="503"}[2m])) > 0
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: Senders keep getting 503, and retry for only a few seconds.

      - alert: HopwatchWorkFailing
        expr: sum by (job, kind) (increase(hopwatch_work_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warn}
        annotations:
          summary: "The {{ $labels.kind }} keeps failing. The log has the reason."

      - alert: HopwatchConfigNotApplied
        expr: hopwatch_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} runs on an older config, and would not restart. Run `hopwatch validate`."

      - alert: HopwatchMetricsMissing
        expr: max by (job, part) (hopwatch_store_read_success) == 0
        for: 15m
        labels: {severity: warn}
        annotations:
          summary: "No server can read the {{ $labels.part }} metrics, so rules on them are blind."

      # Hopwatch alerts on burning SLOs itself. This is for one that nothing measures.
      - alert: HopwatchSloWithoutData
        expr: min by (job, dataset, indicator) (hopwatch_slo_level{level="no_data"}) == 1
        for: 2h
        labels: {severity: warn}
        annotations:
          summary: "The {{ $labels.indicator }} SLO of {{ $labels.dataset }} has no recent observation."
