-- One row per row of a log file, by time and then place. `reason` is null for a row that is kept,
-- 'ignored' for one left out on purpose, and otherwise says why the row is rejected.
-- A `plain_` column promises that the cell is ASCII, with nothing to trim and no 'E+'.
with trimmed as (
    select
        line,
        place,
        problem,
        occurred_at,
        odd_time,
        plain_user and plain_item and plain_behavior as is_plain,
        coalesce(if(plain_user, "user", trim("user", $spaces)), '') as user_id,
        coalesce(if(plain_item, item, trim(item, $spaces)), '') as item_id,
        coalesce(
            $only_behavior::text,
            lower(if(plain_behavior, behavior, nfc_normalize(trim(behavior, $spaces)))),
            ''
        ) as old_name
    from timed
),

renamed as (
    select
        *,
        case when len($old_names::text[]) = 0 then old_name
            else coalesce(
                ($new_names::text[])[list_position($old_names::text[], old_name)], old_name
            )
        end as behavior
    from trimmed
),

judged as (
    select
        *,
        case
            when problem is not null then problem
            when len($ignore::text[]) > 0 and (
                list_contains($ignore::text[], old_name) or list_contains($ignore::text[], behavior)
            ) then 'ignored'
            -- An empty row, or the sum that a spreadsheet has at its foot.
            when item_id = '' and occurred_at is null and odd_time is null
                and (behavior = '' or $only_behavior::text is not null)
                and lower(user_id) in ('', 'total', 'totals', 'grand total', 'sum') then 'ignored'
            when user_id = '' then 'no user'
            when item_id = '' then 'no item'
            when behavior = '' then 'no behaviour'
            when user_id = $user_header::text and item_id = $item_header::text then 'ignored'
            when greatest(strlen(user_id), strlen(item_id), strlen(behavior)) > $longest
                then 'an id or behaviour is longer than the limit of ' || $longest || ' bytes'
            when $timed and occurred_at is null and odd_time is null then 'no time'
            when is_plain then null
            when contains(user_id, chr(65533)) or contains(item_id, chr(65533))
                or contains(behavior, chr(65533))
                then 'characters that cannot be decoded (see reader.encoding)'
            when (contains(user_id, 'E+') and regexp_full_match(user_id, '-?\d\.\d+E\+\d\d'))
                or (contains(item_id, 'E+') and regexp_full_match(item_id, '-?\d\.\d+E\+\d\d'))
                then 'an id was stored as a rounded number (export ids as text)'
        end as fault
    from renamed
)

select
    user_id,
    behavior,
    item_id,
    occurred_at,
    line,
    case
        when fault is not null then fault
        when odd_time is not null then $odd_time_reason || left(odd_time, 100)
    end as reason
from judged
order by occurred_at, place::uinteger  -- a narrower key sorts faster
