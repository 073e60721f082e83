-- One row per row of a file of item attributes, with `reason` as in clean_events.sql.
with trimmed as (
    select
        line,
        problem,
        coalesce(trim(item, $spaces), '') as item_id,
        coalesce(trim(tags, $spaces), '') as written_tags,
        coalesce(lower(trim(available, $spaces)), '') as flag
    from cells
),

typed as (
    select
        *,
        coalesce(
            case when written_tags like '[%]' then try_cast(written_tags as text[]) end,
            string_split(written_tags, $separator)
        ).list_transform(lambda tag: trim(tag, $spaces)).list_filter(lambda tag: tag <> '') as tags,
        case
            when flag in ('true', 't', 'yes', 'y', '1', '1.0', 'available', 'in stock', 'in_stock')
                then true
            when flag in (
                'false', 'f', 'no', 'n', '0', '0.0', 'unavailable', 'out of stock', 'out_of_stock'
            ) then false
        end as available
    from trimmed
)

select
    item_id,
    tags,
    available,
    line,
    case
        when problem is not null then problem
        when item_id = '' then if(written_tags = '' and flag = '', 'ignored', 'no item')
        when item_id = $item_header::text and (flag = '' or available is null) then 'ignored'
        when strlen(item_id) > $longest
            or list_max(tags.list_transform(lambda tag: strlen(tag))) > $longest
            then 'an id or tag is longer than the limit of ' || $longest || ' bytes'
        when contains(item_id, chr(65533))
            then 'characters that cannot be decoded (see items.encoding)'
        when regexp_full_match(item_id, '-?\d\.\d+E\+\d\d')
            then 'an id was stored as a rounded number (export ids as text)'
        when flag <> '' and available is null
            then '''' || left(flag, 60) || ''' is neither true nor false'
    end as reason
from typed
