-- One row: how many odd times each reading explains, and a date that two readings disagree on.
select
    count(plain) as plain,
    count(number) as counters,
    -- A spreadsheet's day numbers for the years 1980 to 2100.
    count(*) filter (number between 29221 and 73051) as serials,
    count(day_first) filter (month_first is null and not is_short) as only_day_first,
    count(month_first) filter (day_first is null and not is_short) as only_month_first,
    count(*) filter (day_first <> month_first or (is_short and day_first is not null))
    + least(only_day_first, only_month_first) as doubtful,
    count(coalesce(day_first, month_first)) as dates,
    coalesce(
        min(odd_time) filter (day_first <> month_first),
        min(odd_time) filter (coalesce(day_first, month_first) is not null)
    ) as example
from readings
where odd_time is not null
