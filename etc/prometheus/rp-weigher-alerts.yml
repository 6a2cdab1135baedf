# List this file under rule_files in prometheus.yml. The thresholds are
# starting points: set them from a week of your own figures.
groups:
  - name: rp-weigher
    rules:
      - alert: RpWeigherFailing
        expr: >-
          increase(rp_weigher_errors_total{where=~"plugin|rule|listener"}[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: rp-weigher or one of its rules failed on a request.
          description: >-
            Search the scheduler's log for "rp-weigher failed" and "skipping".
            A request with a hard rule may have been refused.

      - alert: RpWeigherBadHardRule
        expr: >-
          increase(rp_weigher_errors_total{where=~"hard_spec|unknown_key"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A hard rule is not valid, or an extra spec's key is mistyped.
          description: >-
            The first refuses the boot, and the second is ignored. Run
            "rp-weigher check". A tenant's scheduler hint can also be the cause.

      - alert: RpWeigherManyRefusals
        expr: >-
          sum(increase(rp_weigher_refusals_total[15m])) >= 5
          and
          sum(increase(rp_weigher_refusals_total[15m]))
          / sum(increase(rp_weigher_request_seconds_count{stage="total"}[15m])) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Over a tenth of requests get no host.
          description: >-
            The "cause" label of rp_weigher_refusals_total names the stage.
            Run "rp-weigher explain --server" on a server that failed.

      - alert: RpWeigherManyFailedClaims
        expr: >-
          sum(increase(rp_weigher_failed_claims_total[15m])) >= 20
          and
          sum(increase(rp_weigher_failed_claims_total[15m]))
          > sum(increase(rp_weigher_request_seconds_count{stage="total"}[15m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Placement refuses more than one claim for each request.
          description: >-
            Workers are competing for the same hosts. Raise host_subset_size,
            or see with "rp-weigher capacity" whether the cloud is nearly full.

      - alert: RpWeigherSlowRequests
        expr: >-
          histogram_quantile(0.95, sum by (le)
          (rate(rp_weigher_request_seconds_bucket{stage="total"}[15m]))) > 30
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One request in twenty takes over 30 seconds to schedule.
          description: >-
            That is half of Nova's default rpc_response_timeout. The "stage"
            label of rp_weigher_request_seconds shows where the time goes.

      - alert: RpWeigherMetricsMissing
        expr: absent(rp_weigher_disagreements_total)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No scheduler's rp-weigher metrics reach Prometheus.
          description: >-
            Search the scheduler's log for "Cannot write metrics", and see that
            node_exporter reads resource_provider_metrics_directory.

  # These need "rp-weigher capacity --prometheus", run from a timer.
  - name: rp-weigher-capacity
    rules:
      - alert: RpWeigherLowCapacity
        expr: rp_weigher_capacity_fits{by="cloud",lost="",without_each=""} < 3
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Fewer than three more servers of {{ $labels.flavor }} fit.
          description: >-
            "rp-weigher capacity" says what limits it, and "rp-weigher plan
            room-for" whether migrations would help.

      - alert: RpWeigherCapacityStale
        expr: time() - rp_weigher_capacity_timestamp_seconds > 2 * 3600
        labels:
          severity: warning
        annotations:
          summary: A capacity file is over two hours old.
          description: >-
            A run that fails leaves the old file. Read the log of its timer.

      - alert: RpWeigherLossLeavesServersStuck
        expr: >-
          max by (without_each)
          (rp_weigher_capacity_stuck_servers{without_each!=""}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The loss of one {{ $labels.without_each }} would leave servers with
            nowhere to go.
          description: >-
            "rp-weigher capacity --without-each" names the servers, and says why.

  # These need "rp-weigher apply relieve --prometheus", run from its timer.
  - name: rp-weigher-relief
    rules:
      - alert: RpWeigherHostStaysHot
        expr: rp_weigher_relief_host_load_ratio > 0.9
        for: 2h15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} was over 90% busy in three runs in a row."
          description: >-
            Its tenants lose CPU time. "rp-weigher plan relieve" says why its
            servers stay. Add hosts, or raise the timer's --max-moves.

      - alert: RpWeigherReliefMovesFail
        expr: rp_weigher_relief_moves{result="failed"} > 0
        labels:
          severity: warning
        annotations:
          summary: A live migration off a hot host failed, or was aborted.
          description: Read "journalctl -u rp-weigher-relieve".

      - alert: RpWeigherReliefNotRunning
        expr: >-
          time() - rp_weigher_relief_timestamp_seconds > 4500
          or rp_weigher_relief_outcome{outcome=~"silent|failed"} > 0
        for: 1h10m
        labels:
          severity: warning
        annotations:
          summary: The relief of hot hosts has failed or not run, twice in a row.
          description: Read "journalctl -u rp-weigher-relieve".

      - alert: RpWeigherReliefKeptWaiting
        expr: rp_weigher_relief_outcome{outcome="waited"} > 0
        for: 24h
        labels:
          severity: warning
        annotations:
          summary: The relief of hot hosts has waited for a whole day.
          description: >-
            A plan may have left a host disabled, or a server may be stuck in
            a migration. "journalctl -u rp-weigher-relieve" names it.
