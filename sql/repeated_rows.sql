-- One row per event that an earlier file has too. An event that one file has twice and another
-- three times happened three times, so the nth copy in a file matches the nth in another.
with overlapping as not materialized (
    select *, hash(user_id, behavior, item_id, occurred_at) as event_hash
    from kept_rows
    where occurred_at between make_timestamptz($since::bigint) and make_timestamptz($until::bigint)
),

shared_hashes as (
    select event_hash
    from overlapping
    group by event_hash
    having min(file) < max(file)
),

copies as (
    select
        *,
        row_number() over (
            partition by user_id, behavior, item_id, occurred_at, file order by place
        ) as nth
    from overlapping
    semi join shared_hashes using (event_hash)
)

select file, behavior, place
from copies
qualify file > min(file) over (partition by user_id, behavior, item_id, occurred_at, nth)
