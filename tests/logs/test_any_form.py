"""One random log, written in many forms, gives one list of triples."""

import csv
import gzip
import io
import json
import tempfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

IDS = st.one_of(
    st.sampled_from(["007", "7", "NA", "null", "20000000000000000001", "-35"]),
    st.text("ab1é€ ,;|'\"\\{", min_size=1, max_size=6).map(str.strip).filter(bool),
)
EVENTS = st.lists(
    st.tuples(IDS, IDS, st.sampled_from(["view", "buy"]), st.integers(0, 5)),
    min_size=1,
    max_size=12,
)
HEADERS = [
    ("user", "item", "behavior", "timestamp"),
    ("userId", "Item ID", "EVENT", "ts"),
    ("visitorid", "contentId", "action", "time"),
]
SPELLINGS = [
    lambda time: time.isoformat(),
    lambda time: time.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(),
    lambda time: time.strftime("%d/%m/%Y %H:%M:%S"),
    lambda time: time.strftime("%m/%d/%Y %I:%M:%S %p"),
    lambda time: int(time.timestamp()),
    lambda time: int(time.timestamp()) * 10**3,
]
START = datetime(2024, 3, 25, 11, 59, 57, tzinfo=UTC)


def as_delimited(header, rows, draw):
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).writerows([*draw(st.sampled_from([[], [["Report", "", "", ""], []]])), header, *rows])
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


def as_json(header, rows, draw):
    records = [dict(zip(header, row, strict=True)) for row in rows]
    forms = [
        "\n".join(map(json.dumps, records)),
        json.dumps(records, indent=1),
        json.dumps({"events": records}),
    ]
    return draw(st.sampled_from(forms)).encode()


def as_parquet(header, rows, draw):
    file = io.BytesIO()
    pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names=header), file)
    return file.getvalue()


def as_workbook(header, rows, draw):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [header, *rows]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def write(path, events, draw):
    order = draw(st.permutations(range(4)))
    spell, case = draw(st.sampled_from(SPELLINGS)), draw(st.sampled_from([str, str.upper]))
    rows = [(user, item, case(behavior), spell(time)) for user, item, behavior, time in events]
    header, *rows = [[row[n] for n in order] for row in [draw(st.sampled_from(HEADERS)), *rows]]
    form = draw(st.sampled_from([as_delimited, as_delimited, as_json, as_parquet, as_workbook]))
    pack = draw(
        st.sampled_from([bytes, gzip.compress, lambda b: pa.compress(b, "zstd", asbytes=True)])
    )
    path.write_bytes(pack(form(header, rows, draw)))


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(EVENTS, st.data())
def test_every_form_gives_the_same_triples(printed, events, data):
    events = [(*names, START + timedelta(seconds=seconds)) for *names, seconds in events]
    expected = {}
    for user, item, behavior, time in sorted(events, key=lambda event: event[3]):
        expected.setdefault((user, behavior, item), f"{time:%Y-%m-%dT%H:%M:%SZ}")

    cut = data.draw(st.integers(0, len(events)))
    with tempfile.TemporaryDirectory() as folder:
        for name, part in (("a", events[:cut]), ("b", events[cut:])):
            if part:
                write(Path(folder, name), part, data.draw)
        assert printed(folder) == [(*triple, time) for triple, time in expected.items()]
