-- One row per request that is not blank, in file order, with what is wrong with it.
with trimmed as (
    select
        line,
        problem,
        nullif(trim("user", $spaces), '') as "user",
        nullif(trim("at", $spaces), '') as "at"
    from cells
)

select line, "user", "at", coalesce(problem, case when "user" is null then 'no user' end) as reason
from trimmed
where coalesce(problem, "user", "at") is not null
