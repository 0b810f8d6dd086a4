# Prometheus alert rules for icefence. docs/guides/monitoring.md explains each symptom and its remedy.
#
# The limits on waiting and on dead letters are icefence's own settings, so these rules need no tuning.
groups:
  - name: icefence
    rules:
      - alert: IcefenceDataNotLanding
        expr: max by (group, kind) (icefence_symptom{kind=~"no_leader|stalled|stopped|failing|stale"}) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Group {{ $labels.group }} is not committing records ({{ $labels.kind }})"
          description: "`icefence status` and /healthz give the reason and the remedy."

      - alert: IcefenceRecordsAboutToExpire
        expr: max by (group) (icefence_symptom{kind="retention"}) == 1
        labels:
          severity: critical
        annotations:
          summary: "Kafka is about to delete records that group {{ $labels.group }} has not committed"
          description: "Raise the retention of the topic that `icefence status` names."

      # A process that is gone reports no symptom. This fires for a day after a group's last process stops answering.
      - alert: IcefenceGone
        expr: count by (group) (max_over_time(icefence_healthy[1d])) unless count by (group) (icefence_healthy)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No process of group {{ $labels.group }} answers"
          description: "Nothing is being committed, or Prometheus cannot reach the group."

      - alert: IcefenceManyDeadLetters
        expr: max by (group) (icefence_symptom{kind="dead_letters"}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Many records of group {{ $labels.group }} do not fit their tables"
          description: "`icefence dead-letters` lists them by reason and column."

      - alert: IcefenceManyRescuedValues
        expr: max by (group) (icefence_symptom{kind="rescued"}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Many records of group {{ $labels.group }} have values that do not fit their columns"
          description: "`icefence status` lists the columns, and `icefence retype` changes a column's type."

      - alert: IcefenceTableLacksRecords
        expr: max by (group) (icefence_symptom{kind="gap"}) == 1
        labels:
          severity: warning
        annotations:
          summary: "A table of group {{ $labels.group }} missed records while the settings named another"
          description: "`icefence status` names the offsets. Replay them before Kafka's retention takes them."

      - alert: IcefencePausedTooLong
        expr: max by (group) (icefence_symptom{kind="paused"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Records of group {{ $labels.group }} wait behind a pause"
          description: "Run `icefence resume` once the pause has served its purpose."

      - alert: IcefenceLeaderFlapping
        expr: max by (group) (changes(icefence_epoch[15m])) > 5
        labels:
          severity: warning
        annotations:
          summary: "Group {{ $labels.group }} keeps changing its leader"
          description: "The coordinators' logs say why each stepped down."

      - alert: IcefenceWorkerSettingsDiffer
        expr: max by (group) (icefence_workers_with_other_settings) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Workers of group {{ $labels.group }} have other pipelines than its coordinator"
          description: "`icefence status` names them. Give every process the same settings."
