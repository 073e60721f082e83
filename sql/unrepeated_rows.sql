-- One row per kept row that no earlier file has.
select user_id, behavior, item_id, occurred_at, place
from kept_rows
anti join repeated using (place)
