# Add this to Parca's settings, with one URL for each host. See docs/reference/http.md.
scrape_configs:
  - job_name: nettraced
    scrape_interval: 10s
    # Thread ids keep changing, and each would become a label value of its own.
    params:
      threads: ["false"]
    # Leave both `authorization` blocks out where `nettracectl serve` has no token.
    authorization:
      type: Bearer
      credentials_file: /etc/parca/nettraced-token
    http_sd_configs:
      - url: http://127.0.0.1:9780/targets
        refresh_interval: 15s
        authorization:
          type: Bearer
          credentials_file: /etc/parca/nettraced-token
    # Parca has one prefix for a whole job, so each process's own goes into its path.
    relabel_configs:
      - source_labels: [__profile_path_prefix__, __profile_path__]
        separator: ""
        target_label: __profile_path__
    profiling_config:
      pprof_config:
        process_cpu: {enabled: true, delta: true}
        fgprof: {enabled: true, delta: true, path: /debug/fgprof}
        memory: {enabled: true}
        mutex: {enabled: true}
        block: {enabled: false}
        goroutine: {enabled: false}
