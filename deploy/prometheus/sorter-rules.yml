# Each rule covers every line. Test a change with: promtool test rules sorter-rules-test.yml
groups:
  - name: sorter-running
    rules:
      - alert: SorterUnreachable
        expr: up{job="sorter"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: no metrics come from {{ $labels.instance }}"
          description: >-
            The line may still be sorting. Check its PC, the network, that `sorter screen` runs, and
            the error on Prometheus's page of targets.

      - alert: SorterDaemonDown
        expr: sorter_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: the daemon does not answer"
          description: Nothing is being sorted. Look at the daemon's log, and start it again.

      - alert: SorterDaemonRestarting
        expr: changes(sorter_start_time_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: the daemon started {{ $value }} times in 30 minutes"
          description: Look at its log, and at the PC's free memory.

      - alert: SorterFeederStopped
        expr: sorter_alarm_standing{effect="stops"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: stopped by {{ $labels.alarm }} {{ $labels.subject }}"
          description: The line's screen, or `sorter status`, gives the cause and the remedy.

      - alert: SorterAlarmStanding
        # The two that are left out have rules of their own.
        expr: sorter_alarm_standing{effect="warns", alarm!~"device_down|broker_down"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: {{ $labels.alarm }} {{ $labels.subject }}"
          description: The line's screen, or `sorter status`, gives the cause and the remedy.

      - alert: SorterAlarmRecurring
        expr: increase(sorter_alarms_raised_total[30m]) >= 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: {{ $labels.alarm }} keeps coming back"
          description: It may be too brief to be seen standing. The screen has its history.

      - alert: SorterDeviceDown
        expr: sorter_device_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: {{ $labels.device }} is down"
          description: Items that need it take the fail-safe exit. Check its cable and supply.

      - alert: SorterDeviceRestarting
        # One that is down is restarted every second.
        expr: >-
          increase(sorter_device_restarts_total[30m]) >= 3
          and avg_over_time(sorter_device_up[30m]) > 0.97
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: {{ $labels.device }} keeps dropping out"
          description: Check its cable and supply, and the details in the history of alarms.

      - alert: SorterNameShared
        expr: count by (line) (sorter_up) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} PCs are called {{ $labels.line }}"
          description: Their figures are mixed. Give each its own `line` in prometheus.yml.

  # Each share needs some items too, so that one stray on an idle line wakes nobody.
  - name: sorter-sorting
    rules:
      - alert: SorterManyFailsafes
        # Items in bypass are where the operator wants them.
        expr: >-
          (
            sum by (line) (increase(sorter_items_total{fate="failsafe"}[5m]))
            - sum by (line) (increase(sorter_reason_items_total{reason="bypass"}[5m]))
            >= 10
          ) / sum by (line) (increase(sorter_items_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: {{ $value | humanizePercentage }} take the fail-safe exit"
          description: The dashboard's panel of reasons says why.

      - alert: SorterUnknownExits
        expr: >-
          (sum by (line) (increase(sorter_items_total{fate="unknown"}[5m])) >= 5)
          / sum by (line) (increase(sorter_items_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: the exit of {{ $value | humanizePercentage }} is unknown"
          description: Rejects may be among good product. The panel of reasons says why.

      - alert: SorterMarginThin
        expr: >-
          (sum by (line) (increase(sorter_margin_seconds_bucket{le="0.03"}[5m])) >= 5)
          / sum by (line) (increase(sorter_margin_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: {{ $value | humanizePercentage }} have under 30 ms to spare"
          description: Slow the belt or the feeder, and see what else is using the PC.

      - alert: SorterValveMissing
        expr: >-
          (increase(sorter_valve_misses_total{cause="unconfirmed"}[15m]) >= 3)
          / ignoring (cause) increase(sorter_valve_cycles_total[15m]) > 0.02
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: the jet of {{ $labels.exit }}, lane {{ $labels.lane }} misses"
          description: Check that valve, its nozzle and its confirming eye.

      - alert: SorterLaneSilent
        # A lane that has not been in use is left alone.
        expr: >-
          sum by (line, lane) (increase(sorter_items_total[10m])) == 0
          and sum by (line, lane) (increase(sorter_items_total[6h])) > 0
          and on (line) sum by (line) (increase(sorter_items_total[10m])) > 500
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: lane {{ $labels.lane }} sees no items, and the others do"
          description: Check its feed and its eye. What an eye does not see is not sorted.

  - name: sorter-records
    rules:
      - alert: SorterRecordsDropped
        expr: increase(sorter_records_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: records are missing from the journal"
          description: Check the disk that holds the state folder, and that the permit stops the feeder.

      - alert: SorterJournalBehind
        expr: sorter_records_waiting > 1000
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: records are waiting for the journal"
          description: Check the disk that holds the state folder, before the feeder is stopped.

      - alert: SorterDiskLow
        # Half of what old traces and pictures are deleted to keep free.
        expr: sorter_disk_free_bytes < 2.5e9 < 0.05 * sorter_disk_size_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: {{ $value | humanize }}B of disk are left"
          description: Free some space, or set `records.journal_days`.

      - alert: SorterBrokerLost
        expr: max by (line) (sorter_alarm_standing{alarm="broker_down"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: the MQTT broker is not taking its messages"
          description: Lots and alarms wait in the journal. `sorter status` gives the cause.
