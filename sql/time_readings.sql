-- One row per row of `timed`, with every way to read its `odd_time`: `plain` if there is only one,
-- `day_first` and `month_first`, and `number` if it is a number that is no likely epoch.
with respelled as (
    select
        *,
        lower(odd_time)
            .regexp_replace('[\s\x{a0}\x{202f}]+', ' ', 'g')
            .regexp_replace('^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? | \(.*\)$', '', 'g')
            -- 20240325t143000 and 20240325
            .regexp_replace(
                '^((?:19|20)\d\d)(\d\d)(\d\d)[t _]?(\d\d)(\d\d)(\d\d)?(\D.*)?$',
                '\1-\2-\3 \4:\5:\6\7'
            )
            .regexp_replace('^((?:19|20)\d\d)(\d\d)(\d\d)$', '\1-\2-\3')
            -- 2024-03-1 has lost its end
            .regexp_replace('^\d{4}-0\d-\d$', '')
            -- mar 25 14:30:00 +0000 2024
            .regexp_replace('^([a-z]+ \d+) (\d+:\d+.*) (\d{4})$', '\1 \3 \2') as spelling
    from timed
),

pieces as (
    select
        * exclude (spelling),
        regexp_extract(
            spelling,
            '^(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?'
            || '[-/., ] ?(\d{4}|\d{1,2})'
            || '(?:(?:[t_:]|,? (?:at )?)(\d{1,2})[:.](\d\d)(?:[:.](\d\d)?(?:[.,](\d+))?)?'
            || ' ?(?:([ap])\.?m\.?)?)?'
            || ' ?(z|utc|gmt)? ?(?:([+-]\d\d(?::?\d\d)?)(?: [a-z]{3,4}|\[.*\])?)?$',
            ['a', 'mark', 'b', 'c', 'hour', 'minute', 'second', 'fraction', 'half', 'utc', 'shift']
        ) as p
    from respelled
),

clocks as (
    select
        * exclude (p),
        p.a as a,
        p.b as b,
        p.c as c,
        p.mark as mark,
        case strlen(p.c) when 4 then p.c when 2 then if(p.c < '69', '20', '19') || p.c end as year,
        case when p.a >= 'a' then month(try_strptime(p.a[:3], '%b')) end as month_named_first,
        case when p.b >= 'a' then month(try_strptime(p.b[:3], '%b')) end as month_named_second,
        ' '
        || case
            when p.hour = '' then 0
            when p.half = '' then p.hour::int
            when p.hour::int <= 12 then p.hour::int % 12 + if(p.half = 'p', 12, 0)
        end
        || ':' || lpad(p.minute, 2, '0') || ':' || lpad(p.second, 2, '0')
        || '.' || rpad(p.fraction, 6, '0')
        || case when p.shift <> '' then p.shift when p.utc <> '' then 'Z' else '' end as clock
    from pieces
)

select
    * exclude (a, b, c, mark, year, month_named_first, month_named_second, clock),
    try_cast(
        case
            when month_named_first is not null then year || '-' || month_named_first || '-' || b
            when strlen(a) = 4 then a || '-' || coalesce(month_named_second::text, b) || '-' || c
            else year || '-' || month_named_second || '-' || a
        end || clock as timestamptz
    ) as plain,
    case when strlen(a) <= 2 then try_cast(year || '-' || b || '-' || a || clock as timestamptz) end
        as day_first,
    case when strlen(a) <= 2 then try_cast(year || '-' || a || '-' || b || clock as timestamptz) end
        as month_first,
    -- 24-03-25 could as well begin with the year.
    mark = '-' and strlen(c) = 2 as is_short,
    case when regexp_full_match(odd_time, '-?\d+(\.\d+)?') and plain is null
        then try_cast(odd_time as double)
    end as number
from clocks
