# An instance that stands by reports the same lag as the one that runs the sink, so rules take one value for each sink.
groups:
  - name: lakewake
    rules:
      - alert: LakewakeSinkStopped
        expr: max by (job, sink) (lakewake_sink_state{state="stopped"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Sink {{ $labels.sink }} has stopped and needs a person.
          description: '`lakewake status` gives the error and what to run next.'

      - alert: LakewakeSinkFailing
        expr: max by (job, sink) (lakewake_sink_state{state="retrying"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Sink {{ $labels.sink }} has been retrying for 10 minutes.
          description: It goes on by itself once the fault passes. `lakewake status` names the fault.

      - alert: LakewakeTableHeld
        expr: max by (job, sink, table) (lakewake_table_held) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Table {{ $labels.table }} of sink {{ $labels.sink }} is held, and goes stale.
          description: The other tables go on. `lakewake status` gives the error and what to run next.

      - alert: LakewakeLagging
        expr: >-
          max by (job, sink) (lakewake_lag_seconds) > 300
          unless max by (job, sink) (lakewake_sink_state{state="paused"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Sink {{ $labels.sink }} is {{ $value | humanizeDuration }} behind the lake.
          description: A first copy lags until it is done. Otherwise see `lakewake status`.

      - alert: LakewakeNearExpiry
        expr: >-
          max by (job, sink) (
            (lakewake_lag_seconds or lakewake_table_lag_seconds)
            / ignoring (sink, table) group_left lakewake_expire_older_than_seconds
          ) > 0.5
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The lag of sink {{ $labels.sink }} is {{ $value | humanizePercentage }} of the lake's expire_older_than.
          description: Let the sink catch up, or hold back expiry. `lakewake status` says what may be removed.

      - alert: LakewakeCatalogDown
        expr: max by (job) (lakewake_catalog_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: lakewake cannot read the lake's catalog.
          description: Nothing is delivered meanwhile, and new commits do not show as lag.

      - alert: LakewakeRepairing
        expr: sum by (job, sink) (increase(lakewake_repairs_total[1h])) > 0
        labels: { severity: info }
        annotations:
          summary: Mirror {{ $labels.sink }} had to repair a table.
          description: It is right again. The log says why; look for early expiry, or a program that writes to the mirror.

      - alert: LakewakeSinkUnattended
        expr: min by (job, sink) (lakewake_sink_unattended) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No instance runs sink {{ $labels.sink }}.
          description: Start lakewake, or retire the sink with `lakewake forget`.

      - alert: LakewakeAbsent
        expr: absent(lakewake_info)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: No lakewake is being scraped.
          description: Check that it runs, and that `http.listen` is set.
