import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs.formats import text

T = 1_700_000_000
EVENTS = [("7", "view", "a", T), ("7", "buy", "b", T + 1)]
FLAT = [{"user": 7, "item": i, "event": b, "ts": t} for _, b, i, t in EVENTS]
SESSION = {"session": 7, "events": [{"aid": i, "type": b, "ts": t} for _, b, i, t in EVENTS]}
NESTED = [
    {"user": {"id": 7}, "device": {"type": "pc"}, "data": {"item_id": i}, "type": b, "ts": t}
    for _, b, i, t in EVENTS
]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


JSON = {
    "lines": json_lines(FLAT),
    "array": json.dumps(FLAT),
    "indented array": json.dumps(FLAT, indent=2),
    "indented objects": "".join(json.dumps(record, indent=1) for record in FLAT),
    "wrapped": json.dumps({"count": 2, "rows": FLAT}, indent=1),
    "nested fields": json_lines(NESTED),
    "list of events": json_lines([SESSION]),
    "list in a list": json.dumps({"data": [SESSION]}),
}


@pytest.mark.parametrize("form", JSON)
def test_json_in_any_shape(ingest, monkeypatch, form):
    monkeypatch.setattr(text, "CHUNK", 64)
    assert ingest({"log.json": JSON[form]}).events == EVENTS


def test_long_json_numbers_stay_apart(ingest):
    records = [{"user": 2 * 10**19 + n, "item": 7.0} for n in (1, 2)]
    result = ingest({"log.jsonl": json_lines(records)})
    assert result.column("user_id") == ["20000000000000000001", "20000000000000000002"]
    assert result.column("item_id") == ["7", "7"]


@pytest.mark.parametrize(
    "line",
    [
        '{"user": 7, "ite',
        '{"user": 7,',
        "[1]",
        "{}",
        '{"user": [1], "item": 2, "event": "x", "ts": 1700000000}',
    ],
)
def test_a_broken_json_line_is_rejected(ingest, line):
    result = ingest({"log.jsonl": f"{line}\n{json_lines(FLAT)}\n{line}"}, lenient=True)
    assert result.events == EVENTS
    assert list(result.rejected) == [1, 5]


@pytest.mark.parametrize("cut", [1, 12])
def test_a_cut_json_document_stops_the_run(ingest, cut):
    with pytest.raises(UserError, match="stops early"):
        ingest({"log.json": json.dumps(FLAT, indent=1)[:-cut]})


def test_two_lists_that_could_hold_the_events_get_a_message(ingest):
    content = json_lines([{"user": 7, "seen": [{"item": "a"}], "bought": [{"item": "b"}]}])
    with pytest.raises(UserError, match="'seen', 'bought'"):
        ingest({"log.jsonl": content})
    assert ingest(columns={"item": "bought.item"}).column("item_id") == ["b"]


@pytest.mark.parametrize("records", [FLAT, NESTED, [SESSION]], ids=["flat", "structs", "lists"])
def test_parquet_in_any_shape(ingest, logs, records):
    pq.write_table(pa.Table.from_pylist(records), logs / "log.parquet")
    assert ingest().events == EVENTS


def test_typed_ids_are_the_same_users_as_text(ingest, logs):
    sevens = [[7], [7.0], [Decimal("7.00")], [b"7"], pa.array(["7"]).dictionary_encode()]
    for n, user in enumerate(sevens):
        pq.write_table(pa.table({"user": user, "item": [n], "ts": [T]}), logs / f"{n}.parquet")
    key = uuid.UUID(int=5)
    pq.write_table(
        pa.table({"user": pa.array([key.bytes], pa.uuid()), "item": [9], "ts": [T]}),
        logs / "9.parquet",
    )
    assert ingest("user,item,ts\n7,8,1700000000\n").column("user_id") == [*"77777", str(key), "7"]


@pytest.mark.parametrize(
    ("stamp", "hour"),
    [
        (pa.array([1_700_000_000_123_456_789], pa.timestamp("ns", "Asia/Tokyo")), 22),
        (pa.array([1_700_000_000_123_456], pa.timestamp("us")), 21),
    ],
)
def test_parquet_times_keep_microseconds_and_their_zone(ingest, logs, stamp, hour):
    pq.write_table(pa.table({"user": [1], "item": [1], "ts": stamp}), logs / "log.parquet")
    result = ingest(time={"zone": "Europe/Berlin"})
    assert result.column("occurred_at") == [datetime(2023, 11, 14, hour, 13, 20, 123456, UTC)]


def test_hive_folders_supply_columns(ingest, logs):
    for behavior in ("view", "add%20to%20cart"):
        folder = logs / f"event={behavior}" / "date=2020-01-01"
        folder.mkdir(parents=True)
        pq.write_table(pa.table({"user": [1], "item": [2], "time": [T]}), folder / "0.parquet")
    assert ingest({"_SUCCESS": ""}).events == [("1", "add to cart", "2", T), ("1", "view", "2", T)]


def test_a_workbook_gives_every_sheet_that_has_the_columns(ingest, logs):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheets = {
        "Jan": [
            ["Report"],
            [],
            ["User", "Item", "Date"],
            [7, "007", date(2024, 1, 2)],
            [7, None, 1],
        ],
        "Feb": [["date", "item", "user"], [datetime(2024, 2, 1, 9, 30), 7, 7], [T, 2.0**60, 7]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(logs / "log.xlsx")
    result = ingest(lenient=True)
    assert result.events == [
        ("7", "interact", "007", 1704153600),
        ("7", "interact", "7", 1706779800),
    ]
    assert result.rejected[5] == "no item"
    assert "rounded" in result.rejected[3]
    assert ingest(lenient=True, reader={"sheet": "Feb"}).column("item_id") == ["7"]


def test_own_sql_is_accounted_for(ingest):
    sql = """select line, who as user, what as item, if(stars::int > 3, 'like', 'rate') as behavior,
             day || ' ' || hour as timestamp from log where who <> 'bot';"""
    rows = "u,a,5,1970-01-02,00:00\nbot,a,5,1970-01-02,00:00\nu\nu,,1,1970-01-02,00:01\n"
    result = ingest("who,what,stars,day,hour\n" + rows, lenient=True, reader={"sql": sql})
    assert result.events == [("u", "like", "a", 86_400)]
    assert result.counts == [(4, 1, 1, 2)]
    assert list(result.rejected) == [4, 5]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select nope from log", "nope.*'a', 'b'"),
        ("drop table log", "single select"),
        ("from log", "user"),
    ],
)
def test_faulty_own_sql_gets_a_message(ingest, sql, message):
    with pytest.raises(UserError, match=message):
        ingest("a,b\n1,2\n", reader={"sql": sql})
