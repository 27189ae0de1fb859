global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: lakewake
    static_configs:
      - targets: ['lakewake:9464', 'standby:9464']
