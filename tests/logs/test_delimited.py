import gzip

import pyarrow as pa
import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs.formats import text

HEADER = "user,item,behavior,timestamp\n"
T = 1_700_000_000
CLEAN = f"{HEADER}zoë,crème,view,{T}\npeña,b,buy,{T + 1}\n"
EVENTS = [("zoë", "view", "crème", T), ("peña", "buy", "b", T + 1)]


def lines(count, start=0):
    return "".join(f"u{n},i{n},view,{T + n}\n" for n in range(start, start + count))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 256)


UNTIDY = {
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Report,,,\nExported: 2024-01-01\n\n" + CLEAN,
    "excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n  \n\n"),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "spaces before quotes": CLEAN.replace(",crème,", ', "crème" ,'),
    "pipes, no last line end": CLEAN.replace(",", "|").rstrip(),
    "double colons": CLEAN.replace(",", "::"),
    "spaces as separators": CLEAN.replace(",", " "),
    "separator after the header only": CLEAN.replace("timestamp", "timestamp,"),
    "separator after the rows only": CLEAN.replace("0\n", "0,\n").replace("1\n", "1,\n"),
    "wrapped header": CLEAN.replace("timestamp", '"time\n(UTC)"'),
    "header again": CLEAN.replace("peña", HEADER + "peña"),
    "gzip in two members": gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_reads_like_a_clean_one(ingest, form):
    assert ingest(UNTIDY[form]).events == EVENTS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(ingest, small_chunks, encoding):
    result = ingest((HEADER + lines(60) + f"peña,€,view,{T + 99}\n").encode(encoding))
    assert result.events[-1] == ("peña", "view", "€", T + 99)


def test_valid_utf8_is_never_taken_for_a_code_page(ingest):
    agent = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_11_2) AppleWebKit/537.36 like Gecko"
    rows = "".join(f"u{n},{'田中閲覧'[n % 4]}x,{agent}\n" for n in range(12))
    assert set(ingest("user,item,agent\n" + rows).column("item_id")) == {"田x", "中x", "閲x", "覧x"}


def test_a_line_break_in_the_first_rows_cell_is_text(ingest):
    result = ingest(f'{HEADER}u,"two words\nmore",view,{T}\n')
    assert result.column("item_id") == ["two words\nmore"]


def test_a_totals_row_is_ignored(ingest):
    assert ingest(CLEAN + "Total,,,\n").counts == [(3, 2, 1, 0)]


def test_another_code_page_must_be_named(ingest):
    content = f"{HEADER}иван,книга,view,{T}\n".encode("cp1251")
    with pytest.raises(UserError, match=r"reader\.encoding"):
        ingest(content)
    assert ingest(content, reader={"encoding": "cp1251"}).column("user_id") == ["иван"]


def test_ids_are_text_wherever_they_are(ingest):
    odd = ["007", "7", "7.0", "NA", "null", "nan", "20000000000000000001", "20000000000000000002"]
    ids = [*odd, *map(str, range(100, 25_100)), *odd, "=1+1", "-35", "<b>"]
    result = ingest(HEADER + "".join(f"{name},{name},view,{T}\n" for name in ids))
    assert result.column("user_id") == result.column("item_id") == ids


BROKEN = {
    "u,i": "2 cells where 4",
    f"u,i,view,{T},more": "5 cells where 4",
    f'u,"i,view,{T}': "never closed",
    f",i,view,{T}": "no user",
    f"u, ,view,{T}": "no item",
    f"u,i,,{T}": "no behaviour",
    "u,i,view,": "no time",
    "u,i,view,yesterday": "yesterday",
    f"u,{'i' * 5000},view,{T}": "longer than the limit",
    f"1.23457E+18,i,view,{T}": "rounded number",
}


@pytest.mark.parametrize("line", BROKEN, ids=BROKEN.values())
def test_a_broken_line_is_rejected_and_its_neighbours_stay(ingest, small_chunks, line):
    result = ingest(f"{HEADER}{line}\n{lines(200)}{line}\n{lines(200, 200)}{line}")
    assert result.column("user_id") == [f"u{n}" for n in range(400)]
    assert list(result.rejected) == [2, 203, 404]
    assert all(BROKEN[line] in reason for reason in result.rejected.values())
    assert result.counts == [(403, 400, 0, 3)]


def test_two_stray_quotes_do_not_swallow_the_row_between_them(ingest):
    result = ingest(f'{HEADER}a,"x,view,{T}\nb,y,view,{T}\nc,z",view,{T}\n', lenient=True)
    assert result.column("user_id") == ["b", "c"]
    assert list(result.rejected) == [2]


def test_lines_are_counted_through_titles_blanks_and_long_cells(ingest, small_chunks):
    rows = "".join(f'u{n},"a\n""b"", c\nd",view,{T + n}\n\n' for n in range(50))
    result = ingest(f"Title\n{HEADER}{rows}u,,view,{T}\n", lenient=True)
    assert result.column("item_id") == ['a\n"b", c\nd'] * 50
    assert result.rejected == {203: "no item"}


def test_quotes_can_be_plain_text(ingest):
    result = ingest(f'user\titem\tts\nu\t"Weird\t{T}\n', reader={"quoted": False})
    assert result.column("item_id") == ['"Weird']


def test_undecodable_bytes_reject_their_line(ingest):
    content = CLEAN.encode() + b"u\xff,i,view,1700000002\n"
    result = ingest(content, lenient=True)
    assert result.events == EVENTS
    assert "decoded" in result.rejected[4]


def test_a_file_cut_inside_a_character_is_still_utf8(ingest):
    assert ingest(CLEAN.encode() + "zoë".encode()[:-1], lenient=True).events == EVENTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress((HEADER + lines(500)).encode())[:-200], "cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (bytes(range(256)) * 20, "not text"),
        (HEADER + "x" * 3_000_000, "longer than the limit"),
    ],
    ids=["cut gzip", "cut parquet", "cut workbook", "binary", "endless line"],
)
def test_an_unreadable_file_stops_the_run(ingest, content, message):
    with pytest.raises(UserError, match=f"bad.dat.*{message}"):
        ingest({"good.csv": HEADER + lines(500), "bad.dat": content})
