-- No rows, with the columns of items.sql.
select '' as item_id, []::text[] as tags, true as available
where false
