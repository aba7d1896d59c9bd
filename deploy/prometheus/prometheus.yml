# One Prometheus for the whole plant. docs/monitoring.md says how to set each line up for it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - sorter-rules.yml

# Without an Alertmanager, alerts show on Prometheus's own page and go to nobody.
# alerting:
#   alertmanagers:
#     - static_configs: [{targets: ["localhost:9093"]}]

scrape_configs:
  - job_name: sorter  # the rules and the dashboard know it by this name
    basic_auth:
      username: prometheus
      password_file: sorter-password  # beside this file
    # For screens that have a certificate:
    # scheme: https
    # tls_config: {ca_file: plant-ca.pem}

    # One entry for each line: its PC's host name or address, and its name. A PC that is off cannot
    # say which line it is, so the name is given here, and replaces the one in its station file.
    static_configs:
      - {targets: ["line-pc-1:8480"], labels: {line: plums-1}}
      - {targets: ["line-pc-2:8480"], labels: {line: plums-2}}
      - {targets: ["line-pc-3:8480"], labels: {line: tailings}}
    metric_relabel_configs:
      - {action: labeldrop, regex: exported_line}
