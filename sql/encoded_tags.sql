-- One row per (item, tag), as numbers.
with pairs as (
    select item_id, unnest(tags) as name
    from read_parquet($items, hive_partitioning = false)
)

select item_rows.row as item, tag_rows.row as tag
from pairs
join item_rows on item_rows.name = pairs.item_id
join tag_rows on tag_rows.name = pairs.name
order by item, tag
