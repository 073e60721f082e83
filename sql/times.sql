-- One row per row of `cells`, with its time if that is in the user's pattern, ISO 8601 or an epoch.
-- Any other text is passed on as `odd_time`, for time_readings.sql. A time that names no zone is
-- in the connection's zone.
with numbers as (
    select
        *,
        case when "timestamp" not like '____-%' then try_cast("timestamp" as double) end as number
    from cells
),

epochs as (
    select
        *,
        case
            -- A spreadsheet has rounded 1.7E+12, and the order of events is lost.
            when contains("timestamp", 'E+') and strlen("timestamp") < 14 then null
            when $unit::double is not null and $unit::double >= 1 then number * $unit::double
            when $unit::double is not null or number >= 1e17
                then coalesce(try_cast("timestamp" as bigint) // 1000, number / 1000)
            when number < 1e11 then number * 1e6
            when number < 1e14 then number * 1e3
            else number
        end as micros
    from numbers
),

candidates as (
    select
        * exclude (number, micros),
        coalesce(
            case when $has_pattern
                then try_strptime($year_prefix || trim("timestamp", $spaces), $pattern)::timestamptz
            end,
            case
                when number is null and "timestamp" like '____-__-__%'
                    then try_cast("timestamp" as timestamptz)
                -- From 1980 to 2100. A number that lost or gained a digit falls outside.
                when micros between 315532800e6 and 4102444800e6
                    then make_timestamptz(micros::bigint)
            end
        ) as candidate
    from epochs
),

checked as (
    select
        * exclude (candidate),
        case
            when candidate between timestamptz '1900-01-01 00:00:00Z'
                and timestamptz '2201-01-01 00:00:00Z' then candidate
        end as occurred_at
    from candidates
)

select
    *,
    case when occurred_at is null then nullif(trim("timestamp", $spaces), '') end as odd_time
from checked
