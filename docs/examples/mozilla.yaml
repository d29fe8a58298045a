# yaml-language-server: $schema=../reference/triage.schema.json
#
# Mozilla's conventions, from its public repositories. It has not been run
# against Mozilla's servers: check it with `triage doctor --config mozilla.yaml`.
#
# The defaults already follow the [airflow-triage] whiteboard tag, the impact/*
# and triage/* DAG tags, and the private_* names. Add TRIAGE_AIRFLOW__URL and a
# login, TRIAGE_BUGZILLA__LOGIN and TRIAGE_BUGZILLA__API_KEY.
#
# Its last public Airflow settings (2023) have OAuth and `auth_backends = session`,
# which let no bot in. [api] auth_backends must also list one of these:
# - airflow.api.auth.backend.basic_auth, with an account from `airflow users create`;
# - airflow.providers.google.common.auth_backend.google_openid, with a
#   token_command that prints a service account's ID token.

bugzilla:
  url: https://bugzilla.mozilla.org
  product: Data Platform and Tools
  component: General
  # A guess: no public source names the group.
  confidential_group: mozilla-employee-confidential

# Some tasks are owned by a GitHub team, which is not a Bugzilla account.
owners:
  # mozilla/some-team: its-lead@example.com

rules:
  # Only those named private_* are tagged confidential automatically.
  - tag: repo/private-bigquery-etl
    confidential: true

  # Its notes allow this task 12 hours.
  - dag: jetstream
    task: jetstream_run_config_changed
    stuck_after: 12h

  # Their notes say that only the latest run matters. `triage init` finds the rest.
  - dag: [bqetl_artifact_deployment, bqetl_pocket, looker]
    latest_only: true
