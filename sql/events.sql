-- One row per event of `ordered`, numbered from 0. A log without times gets made-up ones, a
-- second apart.
with numbered as (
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
