# Prometheus scrapes /metrics once for each host. See docs/reference/http.md.
scrape_configs:
  - job_name: nettraced
    # Leave this out where `nettracectl serve` has no token.
    authorization:
      type: Bearer
      credentials_file: /etc/prometheus/nettraced-token
    static_configs:
      - targets: ["127.0.0.1:9780"]
    # A process's own pod and namespace must not give way to those of the scraped pod.
    honor_labels: true
