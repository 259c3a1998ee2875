# promtool test rules rules_test.yaml. In each case only the subject "bad" may fire, and not too soon.
rule_files: [rules.yaml]
evaluation_interval: 15s
tests:
  - name: WeirStorageFault
    interval: 15s
    input_series:
      - {series: 'weir_storage_fault{instance="bad"}', values: 0x3 1x3 0x40}
      - {series: 'weir_storage_fault{instance="good"}', values: 0x40}
    alert_rule_test:
      - {alertname: WeirStorageFault, eval_time: 45s}
      - alertname: WeirStorageFault
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: P0, rule: storage_fault, instance: bad}
            exp_annotations: {summary: "bad cannot store or be read."}
      - {alertname: WeirStorageFault, eval_time: 4m15s}

  - name: WeirFilesReopened
    interval: 15s
    input_series:
      - {series: 'weir_opened_timestamp_seconds{instance="bad"}', values: 1x3 9x40}
      - {series: 'process_start_time_seconds{instance="bad"}', values: 1x44}
      - {series: 'weir_opened_timestamp_seconds{instance="restarted"}', values: 1x3 9x40}
      - {series: 'process_start_time_seconds{instance="restarted"}', values: 1x3 9x40}
    alert_rule_test:
      - {alertname: WeirFilesReopened, eval_time: 45s}
      - alertname: WeirFilesReopened
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: P0, rule: storage_fault, instance: bad}
            exp_annotations: {summary: "bad has opened its files again, as it does after a storage fault."}
      - {alertname: WeirFilesReopened, eval_time: 5m}

  - name: WeirTopicFullSoon
    interval: 15s
    input_series:
      - {series: 'weir_topic_messages{topic="bad"}', values: 100+15x40}
      - {series: 'weir_topic_max_messages{topic="bad",when_full="wait"}', values: 1000x40}
      - {series: 'weir_topic_bytes{topic="slow"}', values: 100+1x40}
      - {series: 'weir_topic_max_bytes{topic="slow",when_full="wait"}', values: 1000x40}
      - {series: 'weir_topic_messages{topic="burst"}', values: 0 700x40}
      - {series: 'weir_topic_max_messages{topic="burst",when_full="wait"}', values: 1000x40}
      - {series: 'weir_topic_messages{topic="ring"}', values: 1000x40}
      - {series: 'weir_topic_max_messages{topic="ring",when_full="drop"}', values: 1000x40}
    alert_rule_test:
      - {alertname: WeirTopicFullSoon, eval_time: 90s}
      - alertname: WeirTopicFullSoon
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: P0, rule: full_soon, topic: bad}
            exp_annotations: {summary: "bad is at its cap, or will be within 15 minutes."}

  - name: WeirDiskFullSoon
    interval: 15s
    input_series:
      - {series: 'weir_disk_free_bytes{instance="bad"}', values: 9000-150x40}
      - {series: 'weir_disk_floor_bytes{instance="bad"}', values: 500x40}
      - {series: 'weir_retained_bytes{instance="bad"}', values: 0x40}
      - {series: 'weir_disk_free_bytes{instance="retaining"}', values: 9000-150x40}
      - {series: 'weir_disk_floor_bytes{instance="retaining"}', values: 500x40}
      - {series: 'weir_retained_bytes{instance="retaining"}', values: 0+140x40}
      - {series: 'weir_disk_free_bytes{instance="good"}', values: 9000-100x40}
      - {series: 'weir_retained_bytes{instance="good"}', values: 0x40}
      - {series: 'weir_disk_floor_bytes{instance="good"}', values: 500x40}
    alert_rule_test:
      - {alertname: WeirDiskFullSoon, eval_time: 90s}
      - alertname: WeirDiskFullSoon
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: P0, rule: full_soon, instance: bad}
            exp_annotations: {summary: "The disk of bad is full, or will be within 15 minutes."}

  - name: WeirBacklogGrowing
    interval: 15s
    input_series:
      - {series: 'weir_backlog_messages{topic="bad",subscription="s"}', values: 10001+9x24 0x30}
      - {series: 'weir_backlog_messages{topic="draining",subscription="s"}', values: 90000-9x60}
      - {series: 'weir_backlog_messages{topic="small",subscription="s"}', values: 1+99x60}
    alert_rule_test:
      - {alertname: WeirBacklogGrowing, eval_time: 5m}
      - alertname: WeirBacklogGrowing
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {severity: P0, rule: backlog_growing, topic: bad, subscription: s}
            exp_annotations: {summary: "bad/s has a backlog that is large and grows."}
      - {alertname: WeirBacklogGrowing, eval_time: 9m}

  - name: WeirNoConsumer
    interval: 15s
    input_series:
      - {series: 'weir_messages{topic="bad",subscription="s",state="ready"}', values: 1x40}
      - {series: 'weir_consumers{topic="bad",subscription="s"}', values: 0x40}
      - {series: 'weir_paused{topic="bad",subscription="s"}', values: 0x40}
      - {series: 'weir_messages{topic="paused",subscription="s",state="ready"}', values: 1x40}
      - {series: 'weir_consumers{topic="paused",subscription="s"}', values: 0x40}
      - {series: 'weir_paused{topic="paused",subscription="s"}', values: 1x40}
      - {series: 'weir_messages{topic="served",subscription="s",state="ready"}', values: 1x40}
      - {series: 'weir_consumers{topic="served",subscription="s"}', values: 1x40}
      - {series: 'weir_paused{topic="served",subscription="s"}', values: 0x40}
    alert_rule_test:
      - {alertname: WeirNoConsumer, eval_time: 4m45s}
      - alertname: WeirNoConsumer
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: P0, rule: no_consumer, topic: bad, subscription: s}
            exp_annotations: {summary: "bad/s has messages ready, and no consumer."}

  - name: WeirNoSubscription
    interval: 15s
    input_series:
      - {series: 'weir_topic_messages{topic="bad"}', values: 2x40}
      - {series: 'weir_topic_delayed_messages{topic="bad"}', values: 0x40}
      - {series: 'weir_topic_subscriptions{topic="bad"}', values: 0x40}
      - {series: 'weir_topic_messages{topic="delayed"}', values: 2x40}
      - {series: 'weir_topic_delayed_messages{topic="delayed"}', values: 2x40}
      - {series: 'weir_topic_subscriptions{topic="delayed"}', values: 0x40}
      - {series: 'weir_topic_messages{topic="served"}', values: 2x40}
      - {series: 'weir_topic_delayed_messages{topic="served"}', values: 0x40}
      - {series: 'weir_topic_subscriptions{topic="served"}', values: 1x40}
    alert_rule_test:
      - {alertname: WeirNoSubscription, eval_time: 4m45s}
      - alertname: WeirNoSubscription
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: P0, rule: no_consumer, topic: bad}
            exp_annotations: {summary: "bad holds messages, and has no subscription."}

  - name: WeirOldMessage
    interval: 15s
    input_series:
      - {series: 'weir_oldest_ready_age_seconds{topic="bad",subscription="s"}', values: 870+15x9}
    alert_rule_test:
      - {alertname: WeirOldMessage, eval_time: 30s}
      - alertname: WeirOldMessage
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: P0, rule: old_message, topic: bad, subscription: s}
            exp_annotations: {summary: "bad/s has a ready message that has waited 15m 15s."}

  - name: WeirPublishesRefused
    interval: 15s
    input_series:
      - {series: 'weir_topic_refused_total{topic="bad"}', values: 7x3 8x40}
      - {series: 'weir_topic_refused_total{topic="once"}', values: 7x44}
    alert_rule_test:
      - {alertname: WeirPublishesRefused, eval_time: 45s}
      - alertname: WeirPublishesRefused
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: P1, rule: publishes_refused, topic: bad}
            exp_annotations: {summary: "bad has refused publishes for want of room."}
      - {alertname: WeirPublishesRefused, eval_time: 5m}

  - name: WeirFailures
    interval: 15s
    input_series:
      - {series: 'weir_failed_total{topic="bad",subscription="s"}', values: 0+6x40}
      - {series: 'weir_acked_total{topic="bad",subscription="s"}', values: 0+94x40}
      - {series: 'weir_failed_total{topic="few",subscription="s"}', values: 0+4x40}
      - {series: 'weir_acked_total{topic="few",subscription="s"}', values: 0+96x40}
      - {series: 'weir_failed_total{topic="brief",subscription="s"}', values: 0 90x40}
      - {series: 'weir_acked_total{topic="brief",subscription="s"}', values: 0+9x40}
      - {series: 'weir_messages{topic="brief",subscription="s",state="in_flight"}', values: 1x40}
    alert_rule_test:
      - {alertname: WeirFailures, eval_time: 5m}
      - alertname: WeirFailures
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {severity: P1, rule: failures, topic: bad, subscription: s}
            exp_annotations: {summary: "bad/s fails 6% of its attempts."}

  - name: WeirBlockedMessage
    interval: 15s
    input_series:
      - {series: 'weir_oldest_age_seconds{topic="bad",subscription="s"}', values: 870+15x9}
      - {series: 'weir_oldest_ready_age_seconds{topic="bad",subscription="s"}', values: 0x9}
      - {series: 'weir_messages{topic="bad",subscription="s",state="blocked"}', values: 2x9}
      - {series: 'weir_oldest_age_seconds{topic="behind",subscription="s"}', values: 870+15x9}
      - {series: 'weir_oldest_ready_age_seconds{topic="behind",subscription="s"}', values: 860+15x9}
      - {series: 'weir_messages{topic="behind",subscription="s",state="blocked"}', values: 2x9}
      - {series: 'weir_oldest_age_seconds{topic="retrying",subscription="s"}', values: 870+15x9}
      - {series: 'weir_oldest_ready_age_seconds{topic="retrying",subscription="s"}', values: 0x9}
      - {series: 'weir_messages{topic="retrying",subscription="s",state="blocked"}', values: 0x9}
    alert_rule_test:
      - {alertname: WeirBlockedMessage, eval_time: 30s}
      - alertname: WeirBlockedMessage
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: P1, rule: blocked_message, topic: bad, subscription: s}
            exp_annotations: {summary: "bad/s has long had messages behind a gap in Seq, a key or an After."}

  - name: WeirTopicNearlyFull
    interval: 15s
    input_series:
      - {series: 'weir_topic_bytes{topic="bad"}', values: 78+1x9}
      - {series: 'weir_topic_max_bytes{topic="bad",when_full="wait"}', values: 100x9}
      - {series: 'weir_topic_messages{topic="ring"}', values: 100x9}
      - {series: 'weir_topic_max_messages{topic="ring",when_full="drop"}', values: 100x9}
    alert_rule_test:
      - {alertname: WeirTopicNearlyFull, eval_time: 15s}
      - alertname: WeirTopicNearlyFull
        eval_time: 30s
        exp_alerts:
          - exp_labels: {severity: P1, rule: nearly_full, topic: bad}
            exp_annotations: {summary: "bad holds 80% of its cap."}

  - name: WeirDiskNearlyFull
    interval: 15s
    input_series:
      - {series: 'weir_disk_free_bytes{instance="bad"}', values: 22-1x9}
      - {series: 'weir_disk_size_bytes{instance="bad"}', values: 100x9}
    alert_rule_test:
      - {alertname: WeirDiskNearlyFull, eval_time: 15s}
      - alertname: WeirDiskNearlyFull
        eval_time: 30s
        exp_alerts:
          - exp_labels: {severity: P1, rule: nearly_full, instance: bad}
            exp_annotations: {summary: "The disk of bad is 80% full."}

  - name: WeirConsumerChurn
    interval: 15s
    input_series:
      - {series: 'weir_consumer_attaches_total{topic="bad",subscription="s"}', values: 0+2x9}
      - {series: 'weir_consumer_detaches_total{topic="bad",subscription="s"}', values: 0+2x9}
      - {series: 'weir_consumer_attaches_total{topic="scaling",subscription="s"}', values: 0+9x9}
      - {series: 'weir_consumer_detaches_total{topic="scaling",subscription="s"}', values: 0x9}
    alert_rule_test:
      - {alertname: WeirConsumerChurn, eval_time: 15s}
      - alertname: WeirConsumerChurn
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: P1, rule: consumer_churn, topic: bad, subscription: s}
            exp_annotations: {summary: "The consumers of bad/s keep leaving and coming back."}

  - name: WeirPoolFull
    interval: 15s
    input_series:
      - {series: 'weir_pool_full{topic="bad",subscription="s"}', values: 1x9}
      - {series: 'weir_messages{topic="bad",subscription="s",state="ready"}', values: 3x9}
      - {series: 'weir_pool_full{topic="enough",subscription="s"}', values: 1x9}
      - {series: 'weir_messages{topic="enough",subscription="s",state="ready"}', values: 0x9}
    alert_rule_test:
      - {alertname: WeirPoolFull, eval_time: 15s}
      - alertname: WeirPoolFull
        eval_time: 30s
        exp_alerts:
          - exp_labels: {severity: P1, rule: pool_full, topic: bad, subscription: s}
            exp_annotations: {summary: "Every worker of bad/s is busy, with messages ready."}

  - name: WeirDeadLetters
    interval: 15s
    input_series:
      - {series: 'weir_dead_letters_total{topic="bad",subscription="s"}', values: 0x3 1x40}
      - {series: 'weir_dead_letters_total{topic="old",subscription="s"}', values: 7x44}
    alert_rule_test:
      - {alertname: WeirDeadLetters, eval_time: 45s}
      - alertname: WeirDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: P1, rule: dead_letters, topic: bad, subscription: s}
            exp_annotations: {summary: "bad/s has new dead letters."}
      - {alertname: WeirDeadLetters, eval_time: 5m}

  - name: WeirSlowHandlers
    interval: 15s
    input_series:
      - {series: 'weir_handler_seconds_sum{topic="bad",subscription="s",priority="0"}', values: 0 240x15 480x15}
      - {series: 'weir_handler_seconds_count{topic="bad",subscription="s",priority="0"}', values: 0 1x15 2x15}
      - {series: 'weir_messages{topic="bad",subscription="s",state="in_flight"}', values: 1x40}
      - {series: 'weir_handler_seconds_sum{topic="quick",subscription="s",priority="0"}', values: 0+9x40}
      - {series: 'weir_handler_seconds_count{topic="quick",subscription="s",priority="0"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: WeirSlowHandlers, eval_time: 5m}
      - alertname: WeirSlowHandlers
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: P2, rule: slow_handlers, topic: bad, subscription: s}
            exp_annotations: {summary: "The handlers of bad/s take 4m 0s on average."}

  - name: WeirPrefetchWaiting
    interval: 15s
    input_series:
      - {series: 'weir_prefetched_messages{topic="bad",subscription="s"}', values: 501x9}
      - {series: 'weir_prefetched_messages{topic="good",subscription="s"}', values: 500x9}
    alert_rule_test:
      - {alertname: WeirPrefetchWaiting, eval_time: 45s}
      - alertname: WeirPrefetchWaiting
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: P2, rule: prefetch_waiting, topic: bad, subscription: s}
            exp_annotations: {summary: "A consumer of bad/s holds 501 messages that no worker has started."}

  - name: WeirHighMemory
    interval: 15s
    input_series:
      - {series: 'weir_memory_bytes{instance="bad"}', values: 2147483648 3221225472x9}
    alert_rule_test:
      - {alertname: WeirHighMemory, eval_time: 0s}
      - alertname: WeirHighMemory
        eval_time: 15s
        exp_alerts:
          - exp_labels: {severity: P2, rule: high_memory, instance: bad}
            exp_annotations: {summary: "bad holds 3GiB of memory."}

  - name: WeirNoLeader
    interval: 15s
    input_series:
      - {series: 'weir_cluster_has_leader{instance="bad"}', values: 1 0x40}
      - {series: 'weir_cluster_is_member{instance="bad"}', values: 1x40}
      - {series: 'weir_cluster_has_leader{instance="electing"}', values: 1 0 1x40}
      - {series: 'weir_cluster_is_member{instance="electing"}', values: 1x40}
      - {series: 'weir_cluster_has_leader{instance="removed"}', values: 0x40}
      - {series: 'weir_cluster_is_member{instance="removed"}', values: 0x40}
    alert_rule_test:
      - {alertname: WeirNoLeader, eval_time: 15s}
      - alertname: WeirNoLeader
        eval_time: 30s
        exp_alerts:
          - exp_labels: {severity: P0, rule: no_leader, instance: bad}
            exp_annotations: {summary: "bad knows of no leader, and serves nobody."}

  # The wait goes on across a failover from a to b.
  - name: WeirNodeDown
    interval: 15s
    input_series:
      - {series: 'weir_replica_reachable{instance="a",node="bad"}', values: 0 0 stale}
      - {series: 'weir_replica_reachable{instance="b",node="bad"}', values: _ _ 0x40}
      - {series: 'weir_replica_reachable{instance="b",node="restarted"}', values: _ _ 0 0 1x40}
    alert_rule_test:
      - {alertname: WeirNodeDown, eval_time: 45s}
      - alertname: WeirNodeDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: P1, rule: node_down, node: bad}
            exp_annotations: {summary: "The leader does not hear from bad."}

  - name: WeirReplicaBehind
    interval: 15s
    input_series:
      - {series: 'weir_replica_copy_size_bytes{instance="a",node="bad"}', values: 9x7 0x40}
      - {series: 'weir_replica_lag_seconds{instance="a",node="bad"}', values: 0x7 11x40}
      - {series: 'weir_replica_reachable{instance="a",node="bad"}', values: 1x40}
      - {series: 'weir_replica_lag_seconds{instance="a",node="good"}', values: 10x40}
      - {series: 'weir_replica_reachable{instance="a",node="good"}', values: 1x40}
      - {series: 'weir_replica_lag_seconds{instance="a",node="down"}', values: 99x40}
      - {series: 'weir_replica_reachable{instance="a",node="down"}', values: 0x40}
    alert_rule_test:
      - {alertname: WeirReplicaBehind, eval_time: 4m45s}
      - alertname: WeirReplicaBehind
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: P1, rule: replica_behind, node: bad}
            exp_annotations: {summary: "bad lags, is copying the leader's data or has no vote."}

  - name: WeirLeaderChurn
    interval: 15s
    input_series:
      - {series: 'weir_cluster_recent_leader_changes{job="bad",instance="a"}', values: 5 6x40}
      - {series: 'weir_cluster_recent_leader_changes{job="bad",instance="b"}', values: 5 6x40}
      - {series: 'weir_cluster_recent_leader_changes{job="good",instance="c"}', values: 5x40}
    alert_rule_test:
      - {alertname: WeirLeaderChurn, eval_time: 0s}
      - alertname: WeirLeaderChurn
        eval_time: 15s
        exp_alerts:
          - exp_labels: {severity: P1, rule: leader_churn, job: bad}
            exp_annotations: {summary: "The leader has changed 6 times in 10 minutes."}
