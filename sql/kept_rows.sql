-- One row per kept row of the cleaned files. `place` orders them by file, then line.
select
    user_id,
    behavior,
    item_id,
    occurred_at,
    file_index::bigint as file,
    (file_index::bigint << 40) + file_row_number as place
from read_parquet($files, hive_partitioning = false)
where reason is null
