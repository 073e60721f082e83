-- One row per item, numbered by first appearance. Those only in the attribute table come last.
with seen as (
    select item_id, min(first_order) as first_order
    from read_parquet($triples, hive_partitioning = false)
    group by item_id
),

attributes as (
    select item_id, available, file_row_number as place
    from read_parquet($items, hive_partitioning = false)
)

select
    item_id as name,
    (row_number() over (order by first_order nulls last, place) - 1)::int as row,
    place is not null as listed,
    coalesce(available, true) as available
from seen
full join attributes using (item_id)
