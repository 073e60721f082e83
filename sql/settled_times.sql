-- One row per row of `readings`, with its time under the reading chosen for the whole column.
with chosen as (
    select
        *,
        coalesce(
            occurred_at,
            plain,
            if($day_first, day_first, month_first),
            case
                when $excel and number between 1 and 100000 then (
                    timestamp '1899-12-30' + to_milliseconds(round(number * 86400e3)::bigint)
                )::timestamptz
                when $counting and abs(number * coalesce($unit::double, 1e6)) < 1e16
                    then make_timestamptz((number * coalesce($unit::double, 1e6))::bigint)
            end
        ) as candidate,
        candidate between timestamptz '1900-01-01 00:00:00Z' and timestamptz '2201-01-01 00:00:00Z'
            as is_likely
    from readings
)

select
    * exclude (candidate) replace (
        if(is_likely, candidate, null) as occurred_at,
        if(is_likely, null, odd_time) as odd_time
    )
from chosen
