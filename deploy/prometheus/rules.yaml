# The alerts that weir raises by itself, at their default thresholds, for those who
# would rather have Prometheus raise them. It needs Prometheus 2.42 or later, and a
# scrape every 15 s or more often. The label "rule" is weir's own name for each.
groups:
  - name: weir
    interval: 15s
    rules:
      - alert: WeirStorageFault
        expr: weir_storage_fault == 1
        keep_firing_for: 2m
        labels: {severity: P0, rule: storage_fault}
        annotations:
          summary: "{{ $labels.instance }} cannot store or be read."

      - alert: WeirFilesReopened
        expr: changes(weir_opened_timestamp_seconds[1m]) > 0 and changes(process_start_time_seconds[1m]) == 0
        keep_firing_for: 2m
        labels: {severity: P0, rule: storage_fault}
        annotations:
          summary: "{{ $labels.instance }} has opened its files again, as it does after a storage fault."

      - alert: WeirTopicFullSoon
        expr: >-
          weir_topic_messages + 900 * clamp_min(deriv(weir_topic_messages[1m]), 0)
            >= ignoring (when_full) 0.99 * weir_topic_max_messages{when_full="wait"}
          or
          weir_topic_bytes + 900 * clamp_min(deriv(weir_topic_bytes[1m]), 0)
            >= ignoring (when_full) 0.99 * weir_topic_max_bytes{when_full="wait"}
        for: 90s
        keep_firing_for: 2m
        labels: {severity: P0, rule: full_soon}
        annotations:
          summary: "{{ $labels.topic }} is at its cap, or will be within 15 minutes."

      # Retained messages make way when room is short, so their growth does not count.
      - alert: WeirDiskFullSoon
        expr: >-
          weir_disk_free_bytes + 900 * clamp_max(deriv(weir_disk_free_bytes[1m]) + clamp_min(deriv(weir_retained_bytes[1m]), 0), 0)
            <= 1.1 * weir_disk_floor_bytes
        for: 90s
        keep_firing_for: 2m
        labels: {severity: P0, rule: full_soon}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, or will be within 15 minutes."

      - alert: WeirBacklogGrowing
        expr: weir_backlog_messages > 10000 and delta(weir_backlog_messages[1m]) > 0
        for: 5m
        keep_firing_for: 2m
        labels: {severity: P0, rule: backlog_growing}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.subscription }} has a backlog that is large and grows."

      - alert: WeirNoConsumer
        expr: >-
          weir_consumers == 0 and weir_paused == 0 and ignoring (state) weir_messages{state="ready"} > 0
        for: 5m
        keep_firing_for: 2m
        labels: {severity: P0, rule: no_consumer}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.subscription }} has messages ready, and no consumer."

      - alert: WeirNoSubscription
        expr: weir_topic_messages > weir_topic_delayed_messages and weir_topic_subscriptions == 0
        for: 5m
        keep_firing_for: 2m
        labels: {severity: P0, rule: no_consumer}
        annotations:
          summary: "{{ $labels.topic }} holds messages, and has no subscription."

      - alert: WeirOldMessage
        expr: weir_oldest_ready_age_seconds > 900
        keep_firing_for: 2m
        labels: {severity: P0, rule: old_message}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.subscription }} has a ready message that has waited {{ $value | humanizeDuration }}."

      - alert: WeirPublishesRefused
        expr: increase(weir_topic_refused_total[1m]) > 0
        keep_firing_for: 2m
        labels: {severity: P1, rule: publishes_refused}
        annotations:
          summary: "{{ $labels.topic }} has refused publishes for want of room."

      # Where nothing has ended in the last minute, a longer window speaks for the handlers that still run.
      - alert: WeirFailures
        expr: >-
          (
            rate(weir_failed_total[1m]) / (rate(weir_failed_total[1m]) + rate(weir_acked_total[1m]) > 0)
            or
            rate(weir_failed_total[15m]) / (rate(weir_failed_total[15m]) + rate(weir_acked_total[15m]) > 0)
              and ignoring (state) weir_messages{state="in_flight"} > 0
          ) > 0.05
        for: 5m
        keep_firing_for: 2m
        labels: {severity: P1, rule: failures}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.subscription }} fails {{ $value | humanizePercentage }} of its attempts."

      - alert: WeirBlockedMessage
        expr: weir_oldest_age_seconds - weir_oldest_ready_age_seconds > 900 and ignoring (state) weir_messages{state="blocked"} > 0
        keep_firing_for: 2m
        labels: {severity: P1, rule: blocked_message}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.subscription }} has long had messages behind a gap in Seq, a key or an After."

      - alert: WeirTopicNearlyFull
        expr: >-
          weir_topic_messages / ignoring (when_full) weir_topic_max_messages{when_full="wait"} >= 0.8
          or
          weir_topic_bytes / ignoring (when_full) weir_topic_max_bytes{when_full="wait"} >= 0.8
        keep_firing_for: 2m
        labels: {severity: P1, rule: nearly_full}
        annotations:
          summary: "{{ $labels.topic }} holds {{ $value | humanizePercentage }} of its cap."

      - alert: WeirDiskNearlyFull
        expr: (weir_disk_size_bytes - weir_disk_free_bytes) / weir_disk_size_bytes >= 0.8
        keep_firing_for: 2m
        labels: {severity: P1, rule: nearly_full}
        annotations:
          summary: "The disk of {{ $labels.instance }} is {{ $value | humanizePercentage }} full."

      - alert: WeirConsumerChurn
        expr: increase(weir_consumer_attaches_total[1m]) > 5 and increase(weir_consumer_detaches_total[1m]) > 5
        keep_firing_for: 2m
        labels: {severity: P1, rule: consumer_churn}
        annotations:
          summary: "The consumers of {{ $labels.topic }}/{{ $labels.subscription }} keep leaving and coming back."

      - alert: WeirPoolFull
        expr: weir_pool_full == 1 and ignoring (state) weir_messages{state="ready"} > 0
        for: 30s
        keep_firing_for: 2m
        labels: {severity: P1, rule: pool_full}
        annotations:
          summary: "Every worker of {{ $labels.topic }}/{{ $labels.subscription }} is busy, with messages ready."

      - alert: WeirDeadLetters
        expr: increase(weir_dead_letters_total[1m]) > 0
        keep_firing_for: 2m
        labels: {severity: P1, rule: dead_letters}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.subscription }} has new dead letters."

      - alert: WeirSlowHandlers
        expr: >-
          (
            sum without (priority) (rate(weir_handler_seconds_sum[1m])) / (sum without (priority) (rate(weir_handler_seconds_count[1m])) > 0)
            or
            sum without (priority) (rate(weir_handler_seconds_sum[15m])) / (sum without (priority) (rate(weir_handler_seconds_count[15m])) > 0)
              and ignoring (state) weir_messages{state="in_flight"} > 0
          ) > 1
        for: 5m
        keep_firing_for: 2m
        labels: {severity: P2, rule: slow_handlers}
        annotations:
          summary: "The handlers of {{ $labels.topic }}/{{ $labels.subscription }} take {{ $value | humanizeDuration }} on average."

      - alert: WeirPrefetchWaiting
        expr: weir_prefetched_messages > 500
        for: 1m
        keep_firing_for: 2m
        labels: {severity: P2, rule: prefetch_waiting}
        annotations:
          summary: "A consumer of {{ $labels.topic }}/{{ $labels.subscription }} holds {{ $value }} messages that no worker has started."

      - alert: WeirHighMemory
        expr: weir_memory_bytes > 2 * 1024 ^ 3
        keep_firing_for: 2m
        labels: {severity: P2, rule: high_memory}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanize1024 }}B of memory."

      # The rest are for a cluster, whose nodes must share a job.
      - alert: WeirNoLeader
        expr: weir_cluster_has_leader == 0 and weir_cluster_is_member == 1
        for: 15s
        keep_firing_for: 2m
        labels: {severity: P0, rule: no_leader}
        annotations:
          summary: "{{ $labels.instance }} knows of no leader, and serves nobody."

      - alert: WeirNodeDown
        expr: max without (instance) (weir_replica_reachable) == 0
        for: 1m
        keep_firing_for: 2m
        labels: {severity: P1, rule: node_down}
        annotations:
          summary: "The leader does not hear from {{ $labels.node }}."

      - alert: WeirReplicaBehind
        expr: >-
          max without (instance) (
            (weir_replica_lag_seconds > 10 or weir_replica_copy_size_bytes > 0 or weir_replica_votes == 0) and weir_replica_reachable == 1
          )
        for: 5m
        keep_firing_for: 2m
        labels: {severity: P1, rule: replica_behind}
        annotations:
          summary: "{{ $labels.node }} lags, is copying the leader's data or has no vote."

      - alert: WeirLeaderChurn
        expr: max without (instance) (weir_cluster_recent_leader_changes) > 5
        keep_firing_for: 2m
        labels: {severity: P1, rule: leader_churn}
        annotations:
          summary: "The leader has changed {{ $value }} times in 10 minutes."
