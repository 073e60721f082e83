-- One row per rejected row of the parsed files.
select
    ($locations::text[])[file_index::bigint + 1] as file,
    line,
    reason
from read_parquet($files, hive_partitioning = false)
order by file_index, line, reason
