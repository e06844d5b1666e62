global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

# Compose's DNS answers with one address per container, so scaled workers are found by themselves.
scrape_configs:
  - job_name: learner
    dns_sd_configs:
      - {names: [learner], type: A, port: 9464, refresh_interval: 10s}
  - job_name: tagger
    dns_sd_configs:
      - {names: [tagger], type: A, port: 9464, refresh_interval: 10s}
  - job_name: api
    static_configs:
      - targets: ["api:8000"]
