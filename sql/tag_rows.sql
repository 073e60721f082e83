-- One row per tag, numbered in alphabetical order.
select name, (row_number() over (order by name) - 1)::int as row
from (select unnest(tags) as name from read_parquet($items, hive_partitioning = false))
group by name
