# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: each alert fires for its sink alone
    interval: 1m
    input_series:
      - { series: 'lakewake_info{job="j"}', values: 1x30 }
      - { series: 'lakewake_catalog_up{job="j"}', values: 1x30 }
      - { series: 'lakewake_expire_older_than_seconds{job="j"}', values: 3600x30 }
      - { series: 'lakewake_sink_state{job="j", sink="well", state="running"}', values: 1x30 }
      - { series: 'lakewake_sink_state{job="j", sink="well", state="stopped"}', values: 0x30 }
      - { series: 'lakewake_lag_seconds{job="j", sink="well"}', values: 0x30 }
      - { series: 'lakewake_sink_state{job="j", sink="broken", state="stopped"}', values: 1x30 }
      - { series: 'lakewake_sink_state{job="j", sink="away", state="retrying"}', values: 1x30 }
      - { series: 'lakewake_lag_seconds{job="j", sink="away"}', values: 0+60x30 }
      - { series: 'lakewake_sink_state{job="j", sink="held", state="paused"}', values: 1x30 }
      - { series: 'lakewake_lag_seconds{job="j", sink="held"}', values: 1800+60x30 }
      - { series: 'lakewake_table_held{job="j", sink="partly", table="main.b", code="KEY_VIOLATED"}', values: 1x30 }
      - { series: 'lakewake_table_lag_seconds{job="j", sink="partly", table="main.b"}', values: 1800+60x30 }
      - { series: 'lakewake_lag_seconds{job="j", sink="partly"}', values: 0x30 }
      - { series: 'lakewake_repairs_total{job="j", sink="edited"}', values: 0x10 1x20 }
      - { series: 'lakewake_sink_unattended{job="j", sink="gone"}', values: 0x5 1x25 }
      - { series: 'lakewake_sink_unattended{job="j", sink="well"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (alertname, sink) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="LakewakeSinkStopped", sink="broken"}', value: 1 }
          - { labels: '{alertname="LakewakeSinkFailing", sink="away"}', value: 1 }
          - { labels: '{alertname="LakewakeLagging", sink="away"}', value: 1 }
          - { labels: '{alertname="LakewakeNearExpiry", sink="held"}', value: 1 }
          - { labels: '{alertname="LakewakeTableHeld", sink="partly"}', value: 1 }
          - { labels: '{alertname="LakewakeNearExpiry", sink="partly"}', value: 1 }
          - { labels: '{alertname="LakewakeRepairing", sink="edited"}', value: 1 }
          - { labels: '{alertname="LakewakeSinkUnattended", sink="gone"}', value: 1 }

  - name: the catalog is down, and then lakewake is
    interval: 1m
    input_series:
      - { series: 'lakewake_info{job="j"}', values: 1x10 stale }
      - { series: 'lakewake_catalog_up{job="j"}', values: 0x10 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{ labels: '{alertname="LakewakeCatalogDown"}', value: 1 }]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{ labels: '{alertname="LakewakeAbsent"}', value: 1 }]
