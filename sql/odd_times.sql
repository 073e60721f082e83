-- One row per row of a parsed file that was rejected for its time alone, with that time's text.
select substr(reason, length($odd_time_reason) + 1) as odd_time
from read_parquet($file, hive_partitioning = false)
where starts_with(reason, $odd_time_reason)
