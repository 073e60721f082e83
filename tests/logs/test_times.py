import os
import subprocess
import sys
from datetime import datetime

import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs.options import LogOptions
from gub_pipeline.logs.times import parse_times


def parse(*values, **time):
    return parse_times(values, LogOptions(time=time))


def micros(*texts):
    return [round(datetime.fromisoformat(text).timestamp() * 1e6) for text in texts]


SPELLINGS = {
    "2024-03-05T14:30:00Z": [
        "2024-03-05 14:30",
        " 2024-03-05T14:30:00 ",
        "2024-03-05T20:00:00+05:30",
        "2024-03-05T09:30:00-0500",
        "2024-03-05 15:30:00 +0100",
        "2024-03-05 14:30:00 UTC",
        "2024-03-05 02:30:00 PM",
        "2024/3/5 14:30",
        "20240305T143000Z",
        "20240305143000",
        "1709649000",
        "1709649000.0",
        "1709649000000",
        "1709649000000000",
        "1709649000000000000",
        "5 March 2024 14:30",
        "Mar 5th, 2024, 2:30 pm",
        "Tue, 05 Mar 2024 14:30:00 GMT",
        "05/Mar/2024:15:30:00 +0100",
        "Tue Mar 05 14:30:00 +0000 2024",
        "Tue Mar 05 2024 15:30:00 GMT+0100 (Central European Standard Time)",
    ],
    "2024-03-05T14:30:00.123456Z": [
        "2024-03-05T14:30:00.123456789Z",
        "2024-03-05 14:30:00,123456",
        "1709649000.123456",
        "1709649000123456789",
    ],
    "2024-03-05T00:00:00Z": [
        "2024-03-05",
        "20240305",
        "2024.03.05",
        "05-Mar-24",
        "2024-3-5 12:00 AM",
    ],
}


@pytest.mark.parametrize("moment", SPELLINGS)
def test_spellings_of_one_moment(moment):
    spellings = SPELLINGS[moment]
    assert dict(zip(spellings, parse(*spellings), strict=True)) == dict.fromkeys(
        spellings, *micros(moment)
    )


@pytest.mark.parametrize(
    "dates", [("03/04/2024", "25/04/2024"), ("4/3/24", "4/25/24"), ("03.04.2024", "25.04.2024")]
)
def test_one_telling_date_settles_day_and_month(dates):
    assert parse(*dates) == micros("2024-04-03T00:00Z", "2024-04-25T00:00Z")


@pytest.mark.parametrize(
    "dates", [("03/04/2024", "05/04/2024"), ("25/04/2024", "04/25/2024"), ("24-03-05", "24-03-06")]
)
def test_day_and_month_are_never_guessed(ingest, dates):
    with pytest.raises(UserError, match=r"log\.csv.*date format.*time\.format=day-first"):
        ingest("user,item,date\n" + "".join(f"u,i,{date}\n" for date in dates))


@pytest.mark.parametrize(
    ("value", "time", "moment"),
    [
        ("03/04/2024", {"format": "day-first"}, "2024-04-03T00:00Z"),
        ("03/04/2024 9:05", {"format": "month-first", "zone": "Asia/Tokyo"}, "2024-03-04T00:05Z"),
        ("6-4", {"format": "%m-%d", "year": 2013}, "2013-06-04T00:00Z"),
        ("2024|07|01 12", {"format": "%Y|%m|%d %H", "zone": "Europe/Berlin"}, "2024-07-01T10:00Z"),
        ("2024-01-01 12:00", {"zone": "Europe/Berlin"}, "2024-01-01T11:00Z"),
        ("2024-01-01 12:00Z", {"zone": "Europe/Berlin"}, "2024-01-01T12:00Z"),
        ("1709649000", {"zone": "Europe/Berlin"}, "2024-03-05T14:30Z"),
        ("45356.5", {"format": "excel"}, "2024-03-05T12:00Z"),
        ("1500", {"format": "milliseconds"}, "1970-01-01T00:00:01.5Z"),
        ("3", {}, "1970-01-01T00:00:03Z"),
    ],
)
def test_settings_for_times(value, time, moment):
    assert parse(value, **time) == micros(moment)


@pytest.mark.parametrize(
    ("value", "time", "message"),
    [
        ("6-4", {"format": "%m-%d"}, "time.year"),
        ("6-4", {"format": "dd/MM"}, "a pattern such as"),
        ("6-4", {"format": "%Y %Q"}, "not a valid pattern"),
        ("45356", {}, "time.format=excel"),
        ("soon", {}, "'soon' is not a time"),
    ],
)
def test_messages_on_times(value, time, message):
    with pytest.raises(UserError, match=message):
        parse(value, **time)


def test_what_is_no_likely_time_is_rejected(ingest):
    bad = ["15", "170000000", "17000000000", "0", "-1", "nan", "infinity", "epoch", "1.7E+12"]
    bad += ["2024-03-1", "2024-02-30", "0001-01-01", "9999-12-31", "12:30", "1e400"]
    times = [*range(1_700_000_000, 1_700_000_010), *bad]
    result = ingest("user,item,ts\n" + "".join(f"u,i,{time}\n" for time in times), lenient=True)
    assert list(result.rejected) == list(range(12, 12 + len(bad)))


def test_the_telling_date_may_come_late(ingest, monkeypatch):
    monkeypatch.setattr("gub_pipeline.logs.times.TELLING_ROWS", 2)
    dates = ["03/04/2024 10:00"] * 3 + ["3/4/24 11:00", "25/04/2024 10:00"]
    result = ingest("user,item,date\n" + "".join(f"u,i,{date}\n" for date in dates))
    moments = [f"{time:%m-%d %H}" for time in result.column("occurred_at")]
    assert moments == ["04-03 10"] * 3 + ["04-03 11", "04-25 10"]


def test_order_is_time_then_file_then_line(ingest):
    header = "user,item,ts\n"
    first = f"{header}u,late,1700000030\nu,9,1700000000\nu,2,2023-11-14 10:13:20 PM\n"
    result = ingest({"a.csv": first, "b.csv": f"{header}u,5,1700000000\n"})
    assert result.column("item_id") == ["9", "2", "5", "late"]
    assert result.column("event_order") == [0, 1, 2, 3]


def test_the_machines_zone_does_not_matter():
    code = (
        "from gub_pipeline.logs import options, times;"
        "print(times.parse_times(['2024-03-05 14:30', '25/03/2024'], options.LogOptions()))"
    )
    environment = os.environ | {"TZ": "Asia/Tokyo"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.strip() == str(micros("2024-03-05T14:30Z", "2024-03-25T00:00Z"))
