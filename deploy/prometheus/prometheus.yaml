# Scrapes a weir server on this machine, and loads weir's alerts.
global:
  scrape_interval: 15s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: weir
    # For a cluster, list every node, and give each cluster a job of its own.
    static_configs:
      - targets: ["127.0.0.1:7420"]
    # For a server that has tokens and TLS. The token needs read on "*".
    # scheme: https
    # authorization: {credentials_file: /etc/prometheus/weir.token}
    # tls_config: {ca_file: /etc/prometheus/weir-ca.crt}
