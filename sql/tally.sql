-- One row per fate of a cleaned file's rows and, for those kept, per behaviour.
select
    case when reason is null then 'kept' when reason = 'ignored' then 'ignored' else 'rejected' end
        as fate,
    case when reason is null then behavior end as kept_behavior,
    count(*) as row_count,
    epoch_us(min(occurred_at)) as first_at,
    epoch_us(max(occurred_at)) as last_at
from read_parquet($file, hive_partitioning = false)
group by fate, kept_behavior
order by fate = 'kept', kept_behavior
limit $most
