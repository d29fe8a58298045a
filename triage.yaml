# yaml-language-server: $schema=docs/reference/triage.schema.json
#
# An example, with every line turned off. `triage init` writes a real one, and
# docs/reference/settings.md lists every setting. Each is also a variable, such
# as TRIAGE_AIRFLOW__URL, which wins over this file. Keep secrets in variables.

# airflow:
#   url: https://airflow.example.com
#   name: production                  # Each Airflow needs its own.
#   username: triage                  # With TRIAGE_AIRFLOW__PASSWORD.

# bugzilla:
#   url: https://bugzilla.example.com
#   login: triage-bot@example.com     # With TRIAGE_BUGZILLA__API_KEY.
#   product: Data Platform
#   component: Pipelines
#   confidential_group: data-secure
#   groups: data-team                 # Restricted bugs quote their logs.
#   fields: {priority: P3}            # And any field that is mandatory.

# publish_logs: true                  # Public bugs quote their logs too.
# help_url: https://wiki.example.com/airflow-triage
# stuck_after: 6h

# owners:                             # Airflow owners that are not an account.
#   airflow: data-platform@example.com

# rules:
#   - {dag: "scratch_*", mute: true}
#   - {dag: ingest, task: wait_for_vendor, stuck_after: 12h}
#   - {tag: finance, component: Finance, groups: finance-team}
#   - {dag: "billing_*", assign: bo@example.com, escalate_after: 1d, escalate_to: cy@example.com}
