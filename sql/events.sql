-- One row per event, numbered from 0 by time, then file, then line.
-- A log without times gets made-up ones, a second apart.
with ordered as (
    select user_id, behavior, item_id, occurred_at
    from kept_rows
    order by occurred_at, place
),

numbered as (
    select *, row_number() over () - 1 as event_order
    from ordered
)

select
    user_id,
    behavior,
    item_id,
    if($timed, occurred_at, make_timestamptz(event_order * 1000000)) as occurred_at,
    event_order
from numbered
