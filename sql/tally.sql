-- One row per behaviour of a parsed log file, with its number of events and its span of time.
select
    behavior,
    count(*) as events,
    epoch_us(min(occurred_at)) as first_at,
    epoch_us(max(occurred_at)) as last_at
from read_parquet($file, hive_partitioning = false)
group by behavior
limit $most
