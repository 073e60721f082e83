-- One row per triple in log order, with its time as ISO 8601 in UTC.
select
    user_id,
    behavior,
    item_id,
    replace(strftime(make_timestamp(epoch_us(first_at)), '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000', '')
        as first_at
from triples
order by first_order
