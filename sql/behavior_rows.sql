-- One row per behaviour, numbered from the most frequent.
select behavior as name, (row_number() over (order by sum(times) desc, behavior) - 1)::int as row
from read_parquet($triples, hive_partitioning = false)
group by behavior
