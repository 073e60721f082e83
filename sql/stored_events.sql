-- One row per event, as stored.
select user_id, behavior, item_id, occurred_at, event_order
from read_parquet($events, hive_partitioning = false)
