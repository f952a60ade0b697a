# Read by `dagster dev -w workspace.yaml` in this folder when DAGSTER_HOME is not set.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  pools:
    default_limit: 1
