-- One row per row of a cleaned file. Those rejected for a time that is now understood are kept.
select
    user_id,
    behavior,
    item_id,
    settled_at as occurred_at,
    case when odd_time is null or settled_at is null then reason end as reason,
    case when odd_time is null or settled_at is null then line end as line,
    case when settled_at is null then odd_time end as odd_time
from settled
