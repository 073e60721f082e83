import asyncio
import shutil

import pytest
from fastapi.testclient import TestClient

import gub_pipeline
from gub_pipeline.core.recommender import Query
from gub_pipeline.errors import UserError
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import editing
from gub_pipeline.serving import live as live_module
from gub_pipeline.serving.app import create_app
from gub_pipeline.serving.batching import Batcher
from gub_pipeline.serving.live import Live
from gub_pipeline.settings import Serve, Settings


def client_of(live, **settings):
    live.poll()
    return TestClient(create_app(live, Serve(**settings)), base_url="http://localhost")


def items(answer):
    assert answer.status_code == 200, answer.text
    return [each["item"] for each in answer.json()["items"]]


@pytest.fixture(scope="module")
def client(published):
    return client_of(Live(Settings(home=published.home.root)), max_body_bytes=5000)


def test_http_gives_the_exports_lists(published, client):
    for user in ("u0", "u33", "u199"):
        expected = published.export.filter(user=user)["item"].to_list()
        assert items(client.get(f"/recommend?user={user}&k=10")) == expected
        assert items(client.post("/recommend", json={"user": user})) == expected


def test_prepared_lists_are_the_ones_scored_on_request(client):
    assert client.get("/health").json()["prepared_users"] == 200
    plain = items(client.get("/recommend?user=u9"))
    assert items(client.get("/recommend?user=u9&deny=no such")) == plain
    assert items(client.get(f"/recommend?user=u9&deny={plain[0]}"))[:9] == plain[1:]


def test_events_in_the_request_serve_a_stranger(client):
    events = [{"item": f"i2-{n}", "behavior": "view"} for n in range(3)]
    assert {item[:2] for item in items(client.post("/recommend", json={"events": events}))} == {
        "i2"
    }
    stranger = client.get("/recommend", params={"user": "<b>"}).json()["items"]
    assert {each["source"] for each in stranger} == {"trending-fallback"}


def test_filters_reasons_ranking_and_similar_items(client):
    best, second = items(client.get("/recommend?user=u1&k=2"))
    assert items(client.get(f"/recommend?user=u1&k=1&deny={best}")) == [second]
    assert items(client.get(f"/recommend?user=u1&allow=i5-5&allow={best}")) == [best, "i5-5"]
    assert items(client.get("/recommend?user=u1&tag=none")) == []
    (first,) = client.get("/recommend?user=u1&k=1&reasons=true").json()["items"]
    assert first["reasons"][0]["item"].startswith("i1-")
    ranked = client.post("/rank", json={"user": "u1", "items": ["i5-5", 404, best]})
    assert (items(ranked), ranked.json()["unranked"]) == ([best, "i5-5"], ["404"])
    assert {item[:2] for item in items(client.get("/similar?item=i4-0&k=5"))} == {"i4"}


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/recommend?user=u1&k=1001", None, 422, "limit is 1000"),
        ("GET", "/recommend?user=u1&k=0", None, 422, "query.k"),
        ("GET", "/recommend?k=3", None, 422, "query.user"),
        ("GET", "/recommend?user=u1&behavior=steal", None, 422, "Name one of"),
        ("GET", "/similar?item=nothing", None, 404, "no item"),
        ("POST", "/recommend", b"{", 422, "JSON"),
        ("POST", "/recommend", b'{"user": "\\ud800"}', 422, "body.user"),
        ("POST", "/recommend", b'{"k": NaN}', 422, "body.k"),
        ("POST", "/rank", b" " * 5001, 413, "5000 bytes"),
        ("POST", "/rank", iter([b" " * 3000] * 2), 413, "5000 bytes"),
    ],
)
def test_a_bad_request_gets_a_clear_4xx(client, method, path, body, status, words):
    answer = client.request(
        method, path, content=body, headers={"content-type": "application/json"}
    )
    assert answer.status_code == status
    assert words in answer.json()["detail"]


def test_health_metrics_and_openapi(client):
    health = client.get("/health").json()
    assert (health["model"], health["version"], health["warning"]) == ("gub", 1, None)
    assert health["age_seconds"] > 0
    meters = client.get("/metrics").text
    assert 'gub_requests_total{route="/health",status="200"}' in meters
    assert "gub_model_version 1.0" in meters
    assert {"/recommend", "/rank", "/similar"} <= {*client.get("/openapi.json").json()["paths"]}


def test_without_a_token_only_loopback_names_are_answered(published, client):
    assert client.get("/recommend?user=u1", headers={"host": "shop.example"}).status_code == 403
    guarded = client_of(Live(Settings(home=published.home.root)), token="sesame")
    for path, token, status in [
        ("/recommend?user=u1", "wrong", 401),
        ("/metrics", "", 401),
        ("/recommend?user=u1", "sesame", 200),
        ("/health", "", 200),
    ]:
        headers = {"host": "shop.example", "authorization": f"Bearer {token}"}
        assert guarded.get(path, headers=headers).status_code == status


def test_a_new_champion_is_picked_up_and_a_broken_one_is_not(published, tmp_path, monkeypatch):
    monkeypatch.setattr(live_module, "RETRY_SECONDS", 0)
    home = Home(tmp_path / "home")
    client = client_of(live := Live(Settings(home=home.root)))
    assert client.get("/health").status_code == 503
    shutil.copytree(published.home.root, home.root)
    live.poll()
    before = items(client.get("/recommend?user=u1"))

    with editing(home) as ledger:
        ledger.versions.append(ledger.champion.model_copy(update={"number": 2, "model": "popular"}))
        ledger.champions.append(2)
    live.poll()
    assert items(client.get("/recommend?user=u1")) == before
    assert "does not load" in client.get("/health").json()["warning"]

    shutil.copytree(home.version(1), home.version(2))
    live.poll()
    assert client.get("/recommend?user=u1").json()["model"] == "popular"
    assert client.get("/health").json()["warning"] is None


def test_a_bad_request_does_not_fail_its_batch(published):
    recommender, batcher = gub_pipeline.load(published.home.root), Batcher()

    async def together():
        queries = [Query("u1", 3), Query("u2", behavior="steal"), Query("u3", 2)]
        answers = (batcher.answer(recommender, query) for query in queries)
        return await asyncio.gather(*answers, return_exceptions=True)

    first, bad, third = asyncio.run(together())
    assert (len(first), type(bad), len(third)) == (3, UserError, 2)
