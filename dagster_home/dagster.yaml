nux:
  enabled: false

telemetry:
  enabled: false

# At DEBUG, the default, the console gets a line for each of Dagster's own events.
python_logs:
  python_log_level: INFO

# One retrain and one refresh at a time; the rest wait in the queue.
concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - key: gub/lane
        value:
          applyLimitPerUniqueValue: true
        limit: 1

run_queue:
  dequeue_interval_seconds: 1

retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 30
