-- One row per rejected row of the cleaned files.
select
    ($locations::text[])[file_index::bigint + 1] as file,
    line,
    reason
from read_parquet($files, hive_partitioning = false)
where reason <> 'ignored'
order by file_index, line, file_row_number
