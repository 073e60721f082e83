-- One row per row of a log file, in file order. `reason` is null for a row that is kept, 'ignored'
-- for one left out on purpose, and otherwise says why the row is rejected.
with trimmed as (
    select
        line,
        problem,
        occurred_at,
        odd_time,
        -- Trimming is slow, and needless where both ends are visible ASCII.
        case when "user" >= '!' and "user" < '~' and ascii(right("user", 1)) between 33 and 126
            then "user" else coalesce(trim("user", $spaces), '')
        end as user_id,
        case when item >= '!' and item < '~' and ascii(right(item, 1)) between 33 and 126
            then item else coalesce(trim(item, $spaces), '')
        end as item_id,
        coalesce($only_behavior::text, behavior, '') as written
    from timed
),

folded as (
    select
        *,
        lower(
            case when written >= '!' and written < '~' and ascii(right(written, 1)) between 33 and 126
                then nfc_normalize(written) else nfc_normalize(trim(written, $spaces))
            end
        ) as old_name
    from trimmed
),

renamed as (
    select
        *,
        case when len($old_names::text[]) = 0 then old_name
            else coalesce(($new_names::text[])[list_position($old_names::text[], old_name)], old_name)
        end as behavior
    from folded
),

judged as (
    select
        *,
        case
            when problem is not null then problem
            when len($ignore::text[]) > 0 and (
                list_contains($ignore::text[], old_name) or list_contains($ignore::text[], behavior)
            ) then 'ignored'
            when user_id = '' then if(
                item_id = '' and occurred_at is null and odd_time is null
                and (behavior = '' or $only_behavior::text is not null),
                'ignored', 'no user'
            )
            when item_id = '' then 'no item'
            when behavior = '' then 'no behaviour'
            when user_id = $user_header::text and item_id = $item_header::text then 'ignored'
            when greatest(strlen(user_id), strlen(item_id), strlen(behavior)) > $longest
                then 'an id or behaviour is longer than the limit of ' || $longest || ' bytes'
            when contains(user_id, chr(65533)) or contains(item_id, chr(65533))
                or contains(behavior, chr(65533))
                then 'characters that cannot be decoded (see reader.encoding)'
            when (contains(user_id, 'E+') and regexp_full_match(user_id, '-?\d\.\d+E\+\d\d'))
                or (contains(item_id, 'E+') and regexp_full_match(item_id, '-?\d\.\d+E\+\d\d'))
                then 'an id was stored as a rounded number (export ids as text)'
            when $timed and occurred_at is null and odd_time is null then 'no time'
        end as fault
    from renamed
)

select
    user_id,
    behavior,
    item_id,
    occurred_at,
    case
        when fault is not null then fault
        when odd_time is not null
            then '''' || left(odd_time, 60) || ''' is not a likely time (see time.format)'
    end as reason,
    case when fault is not null or odd_time is not null then line end as line,
    case when fault is null then odd_time end as odd_time
from judged
