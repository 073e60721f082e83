-- One row per user that has a triple, numbered by first appearance.
select user_id as name, (row_number() over (order by min(first_order)) - 1)::int as row
from read_parquet($triples, hive_partitioning = false)
group by user_id
