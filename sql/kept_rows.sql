-- One row per event of the parsed files, each of which is in order of time and then line.
select
    user_id,
    behavior,
    item_id,
    occurred_at,
    file_index::bigint as file,
    (file_index::bigint << 40) + event_order as place
from read_parquet($files, hive_partitioning = false)
