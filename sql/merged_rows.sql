-- One row per event of files whose times overlap, by time, then file, then line.
select user_id, behavior, item_id, occurred_at
from kept_rows
order by occurred_at, place
