-- One row per event of a user that has a triple, with numbers for its ids, in no order.
select
    events.event_order,
    user_rows.row as "user",
    behavior_rows.row as behavior,
    item_rows.row as item,
    epoch_us(events.occurred_at) as micros
from read_parquet($events, hive_partitioning = false) as events
join user_rows on user_rows.name = events.user_id
join behavior_rows on behavior_rows.name = events.behavior
join item_rows on item_rows.name = events.item_id
