-- One row per (user, behavior, item), placed at its first occurrence.
select
    user_id,
    behavior,
    item_id,
    min(occurred_at) as first_at,
    min(event_order) as first_order,
    count(*) as times
from events
group by user_id, behavior, item_id
