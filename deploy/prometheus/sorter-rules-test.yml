# Each case asks for all that fires, so it also shows that nothing else does. Line b is the well one.
rule_files: [sorter-rules.yml]
evaluation_interval: 1m

tests:
  - name: a PC that is off and a daemon that is down are told apart, and a blip is neither
    interval: 1m
    input_series:
      - {series: 'up{job="sorter", line="a", instance="pc-1"}', values: 0x10}
      - {series: 'up{job="sorter", line="b"}', values: 1x8 0 0}
      - {series: 'up{job="other"}', values: 0x10}
      - {series: 'sorter_up{line="b"}', values: 1x9 0}
      - {series: 'sorter_up{line="c"}', values: 1 0x9}
    promql_expr_test:
      - expr: &firing count by (alertname, line) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SorterUnreachable", line="a"}', value: 1}
          - {labels: '{alertname="SorterDaemonDown", line="c"}', value: 1}

  - name: restarts count across the gaps between them, and two PCs of one name are found
    interval: 1m
    input_series:
      - {series: 'sorter_start_time_seconds{line="a"}', values: 1 stale 2 stale 3 stale 4x4}
      - {series: 'sorter_start_time_seconds{line="b"}', values: 1 stale 2x8}
      - {series: 'sorter_up{line="c", instance="pc-1"}', values: 1x10}
      - {series: 'sorter_up{line="c", instance="pc-2"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SorterDaemonRestarting", line="a"}', value: 1}
          - {labels: '{alertname="SorterNameShared", line="c"}', value: 1}

  - name: an alarm that stops the feeder is told at once, and one that warns if it lasts or recurs
    interval: 1m
    input_series:
      - series: sorter_alarm_standing{line="a", alarm="bin_full", effect="stops", subject="bin-2"}
        values: _x7 1x3
      - {series: 'sorter_alarm_standing{line="b", alarm="overload", effect="warns"}', values: 0x6 1x3}
      - {series: 'sorter_alarms_raised_total{line="b", alarm="overload"}', values: 0x6 1x3}
      - {series: 'sorter_alarm_standing{line="c", alarm="overload", effect="warns"}', values: 1x10}
      - {series: 'sorter_alarms_raised_total{line="d", alarm="slipping"}', values: 0+2x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SorterFeederStopped", line="a"}', value: 1}
          - {labels: '{alertname="SorterAlarmStanding", line="c"}', value: 1}
          - {labels: '{alertname="SorterAlarmRecurring", line="d"}', value: 1}
    alert_rule_test:
      - alertname: SorterFeederStopped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, line: a, alarm: bin_full, effect: stops, subject: bin-2}
            exp_annotations:
              summary: "a: stopped by bin_full bin-2"
              description: The line's screen, or `sorter status`, gives the cause and the remedy.

  - name: a device that is down gives one alert, and one that drops out gives another
    interval: 1m
    input_series:
      - {series: 'sorter_device_up{line="a", device="camera"}', values: 1 0x9}
      - {series: 'sorter_device_restarts_total{line="a", device="camera"}', values: 0+60x10}
      - {series: 'sorter_alarm_standing{line="a", alarm="device_down", effect="warns"}', values: 1x10}
      - {series: 'sorter_device_up{line="b", device="camera"}', values: 1x10}
      - {series: 'sorter_device_restarts_total{line="b", device="camera"}', values: 0 1x9}
      - {series: 'sorter_device_up{line="c", device="camera"}', values: 1x10}
      - {series: 'sorter_device_restarts_total{line="c", device="camera"}', values: 0+1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SorterDeviceDown", line="a"}', value: 1}
          - {labels: '{alertname="SorterDeviceRestarting", line="c"}', value: 1}

  - name: fail-safes alert by their share, but not in bypass (c) or on an idle line (d)
    interval: 1m
    input_series:
      - {series: 'sorter_items_total{line="a", lane="1", fate="as_graded"}', values: 0+900x15}
      - {series: 'sorter_items_total{line="a", lane="1", fate="failsafe"}', values: 0+100x15}
      - {series: 'sorter_reason_items_total{line="a", reason="bypass"}', values: 0x15}
      - {series: 'sorter_items_total{line="b", lane="1", fate="as_graded"}', values: 0+990x15}
      - {series: 'sorter_items_total{line="b", lane="1", fate="failsafe"}', values: 0+10x15}
      - {series: 'sorter_reason_items_total{line="b", reason="bypass"}', values: 0x15}
      - {series: 'sorter_items_total{line="c", lane="1", fate="failsafe"}', values: 0+900x15}
      - {series: 'sorter_reason_items_total{line="c", reason="bypass"}', values: 0+900x15}
      - {series: 'sorter_items_total{line="d", lane="1", fate="failsafe"}', values: 0+1x15}
      - {series: 'sorter_reason_items_total{line="d", reason="bypass"}', values: 0x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="SorterManyFailsafes", line="a"}', value: 1}]
    alert_rule_test:
      - alertname: SorterManyFailsafes
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, line: a}
            exp_annotations:
              summary: "a: 10% take the fail-safe exit"
              description: The dashboard's panel of reasons says why.

  - name: unknown exits, a thin margin and a valve's misses alert by their shares
    interval: 1m
    input_series:
      - {series: 'sorter_items_total{line="a", lane="1", fate="as_graded"}', values: 0+980x15}
      - {series: 'sorter_items_total{line="a", lane="1", fate="unknown"}', values: 0+20x15}
      - {series: 'sorter_items_total{line="b", lane="1", fate="as_graded"}', values: 0+998x15}
      - {series: 'sorter_items_total{line="b", lane="1", fate="unknown"}', values: 0+2x15}
      - {series: 'sorter_margin_seconds_bucket{line="b", le="0.03"}', values: 0+2x15}
      - {series: 'sorter_margin_seconds_count{line="b"}', values: 0+1000x15}
      - {series: 'sorter_margin_seconds_bucket{line="c", le="0.03"}', values: 0+20x15}
      - {series: 'sorter_margin_seconds_count{line="c"}', values: 0+1000x15}
      - series: sorter_valve_misses_total{line="b", lane="1", exit="bin-1", cause="unconfirmed"}
        values: 0+1x15
      - {series: 'sorter_valve_cycles_total{line="b", lane="1", exit="bin-1"}', values: 0+100x15}
      - series: sorter_valve_misses_total{line="d", lane="1", exit="bin-1", cause="unconfirmed"}
        values: 0+5x15
      - {series: 'sorter_valve_cycles_total{line="d", lane="1", exit="bin-1"}', values: 0+100x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SorterUnknownExits", line="a"}', value: 1}
          - {labels: '{alertname="SorterMarginThin", line="c"}', value: 1}
          - {labels: '{alertname="SorterValveMissing", line="d"}', value: 1}

  - name: a lane that falls silent alerts, but not one out of use (b) or a line that stops (c)
    interval: 1m
    input_series:
      - {series: 'sorter_items_total{line="a", lane="1"}', values: 0+600x25}
      - {series: 'sorter_items_total{line="a", lane="2"}', values: 0+600x5 3000x19}
      - {series: 'sorter_items_total{line="b", lane="1"}', values: 0+600x25}
      - {series: 'sorter_items_total{line="b", lane="2"}', values: 0x25}
      - {series: 'sorter_items_total{line="c", lane="1"}', values: 0+600x5 3000x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="SorterLaneSilent", line="a"}', value: 1}]

  - name: the first dropped record alerts, as do a backlog, a full disk and a lost broker
    interval: 1m
    input_series:
      - {series: 'sorter_records_dropped_total{line="a"}', values: 0x9 1}
      - {series: 'sorter_records_dropped_total{line="b"}', values: 7 7 0x8}
      - {series: 'sorter_records_waiting{line="b"}', values: 200x10}
      - {series: 'sorter_disk_free_bytes{line="b"}', values: 5e9x10}
      - {series: 'sorter_disk_size_bytes{line="b"}', values: 1000e9x10}
      - {series: 'sorter_disk_free_bytes{line="f"}', values: 2e9x10}
      - {series: 'sorter_disk_size_bytes{line="f"}', values: 16e9x10}
      - {series: 'sorter_mqtt_connected{line="b"}', values: 1x7 0x2}
      - {series: 'sorter_records_waiting{line="c"}', values: 0+600x10}
      - {series: 'sorter_disk_free_bytes{line="d"}', values: 5e8x10}
      - {series: 'sorter_disk_size_bytes{line="d"}', values: 100e9x10}
      - {series: 'sorter_mqtt_connected{line="e"}', values: 1x10}
      - {series: 'sorter_alarm_standing{line="e", alarm="broker_down", effect="warns"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SorterRecordsDropped", line="a"}', value: 1}
          - {labels: '{alertname="SorterJournalBehind", line="c"}', value: 1}
          - {labels: '{alertname="SorterDiskLow", line="d"}', value: 1}
          - {labels: '{alertname="SorterBrokerLost", line="e"}', value: 1}
