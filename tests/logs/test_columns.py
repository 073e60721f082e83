import pytest

from gub_pipeline.errors import UserError

T = 1_700_000_000
EVENT = [("u", "view", "i", T)]


@pytest.mark.parametrize(
    "header",
    [
        "personId,contentId,eventType,timestamp,sessionId",
        "visitorid,itemid,event,ts,transactionid",
        "USER ID,Item-Id,Action,Time (UTC),price",
        "user_id:token,item_id:token,behavior_type:token,timestamp:float,rating:float",
        "session,aid,type,event_time,date",
    ],
)
def test_the_usual_names_are_found(ingest, header):
    assert ingest(f"{header}\nu,i,view,{T},x\n").events == EVENT


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("who,item,ts", {}, "no column looks like the user.*'who', 'item', 'ts'.*columns.user"),
        ("user_id,visitorid,item", {}, "any of 'user_id', 'visitorid'.*columns.user"),
        ("user,item,ts", {"behavior": "kind"}, "no column 'kind'.*columns.behavior"),
        ("user,item,ts", {"timestamp": 9}, "no column 9.*columns.timestamp"),
        ("user,item,ts", {"user": 1, "item": 1}, "something else too"),
    ],
)
def test_a_doubtful_column_gets_a_message(ingest, header, columns, message):
    with pytest.raises(UserError, match=message):
        ingest(f"{header}\nu,i,{T}\n", columns=columns)


@pytest.mark.parametrize("header", ["", "wer;was;x;wie;wann\n", "Bericht\nwer;was;x;wie;wann\n"])
def test_columns_by_position_with_or_without_a_header(ingest, header):
    columns = {"user": 1, "item": "2", "behavior": 4, "timestamp": 5}
    assert ingest(f"{header}u;i;9,5;view;{T}\n", columns=columns).events == EVENT


def test_a_named_column_is_not_taken_for_another_role(ingest):
    result = ingest(f"user,event,type,ts\nu,i,view,{T}\n", columns={"item": "EVENT"})
    assert result.events == EVENT


def test_without_behaviour_and_time_there_is_one_behaviour_in_file_order(ingest):
    result = ingest({"part-10.csv": "item,user\n1,u\n", "part-2.csv": "user,item\nu,9\nu,2\nu,9\n"})
    assert result.events == [("u", "interact", item, n) for n, item in enumerate("9291")]
    assert not result.accounting.timed
    assert "file order is used" in result.accounting.describe()


def test_a_column_can_be_switched_off(ingest):
    result = ingest(
        "user,item,type,date\nu,i,shoe,soon\n", columns={"behavior": "none", "timestamp": "none"}
    )
    assert result.events == [("u", "interact", "i", 0)]
