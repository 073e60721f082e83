-- One row per event of the users who have enough events under the target behaviour.
with active_users as (
    select user_id
    from all_events
    where behavior = $target
    group by user_id
    having count(*) >= $minimum
)

select user_id, behavior, item_id, occurred_at, event_order
from all_events
semi join active_users using (user_id)
