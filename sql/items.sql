-- One row per item. It has the tags of all its rows, and the last word on its availability.
select
    item_id,
    list_sort(list_distinct(flatten(list(tags)))) as tags,
    coalesce(arg_max(available, (file_index::bigint << 40) + file_row_number), true) as available
from read_parquet($files, hive_partitioning = false)
group by item_id
order by min((file_index::bigint << 40) + file_row_number)
