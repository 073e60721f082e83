import io
import json
import socket
import subprocess
import sys

import polars as pl
import pytest

import gub_pipeline
from tests.graphs import community_rows
from tests.sites import START, later_rows


def table(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


def test_run_prints_accounting_target_table_and_champion(published):
    for words in ("3,200 read", "Target: buy", "sampled HR@10", "popular", "version 1 (gub)"):
        assert words in published.output
    assert "synthetic" not in published.output.lower()
    figures = published.metrics["models"]
    assert figures["gub"]["sampled"]["hr_at_10"] > 0.9 > figures["popular"]["sampled"]["hr_at_10"]
    assert {f"{m}_at_{k}" for m in ("hr", "ndcg") for k in (5, 10, 15, 20)} < {
        *figures["gub"]["full"]
    }


def test_the_command_the_export_and_python_give_the_same_lists(published):
    printed = table(published.gub("recommend", "--user", "u7").out)
    exported = published.export.filter(user="u7")
    asked = gub_pipeline.load(published.home.root).recommend("u7")
    assert printed["item"].to_list() == exported["item"].to_list() == [each.item for each in asked]
    assert exported["rank"].to_list() == list(range(1, 11))
    assert published.export["user"].n_unique() == 200


@pytest.mark.parametrize("name", ["it's.csv", "lists.parquet", "lists.jsonl"])
def test_requests_are_answered_in_their_order_in_each_format(published, tmp_path, name):
    (tmp_path / "asked.csv").write_text(f"user,at\nu2,\nstranger,\nu1,{START + 10**7}\n")
    options = ["--requests", tmp_path / "asked.csv", "--model", "popular", "-k", 2]
    published.gub("recommend", *options, "--out", tmp_path / name)
    readers = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}
    found = readers[(tmp_path / name).suffix](tmp_path / name)
    assert found.columns == ["user", "item", "rank", "score", "source"]
    assert found.filter(rank=2).select("user", "source").rows() == [
        ("u2", "popular"),
        ("stranger", "trending-fallback"),
        ("u1", "popular"),
    ]


def test_a_user_s_lists_for_two_times_are_told_apart(published, tmp_path):
    (tmp_path / "asked.csv").write_text(f"user,at\nu1,{START + 10**7}\nu1,\nu1,{START + 10**6}\n")
    options = ["--requests", tmp_path / "asked.csv", "-k", 1, "--out", tmp_path / "lists.parquet"]
    published.gub("recommend", *options)
    found = pl.read_parquet(tmp_path / "lists.parquet")["at"].dt.epoch("s")
    assert found.to_list() == [START + 10**7, None, START + 10**6]


def test_ids_stay_verbatim_text_in_every_output(site):
    users = ["20000000000000000001", "20000000000000000002", "-35"]
    items = ["007", "7", "NA", "null", "nan", "=1+1", "<b>"]
    rows = [
        (user, "add (cart)", items[(2 * u + n) % 7], n)
        for u, user in enumerate(users)
        for n in range(3)
    ]
    site.write_log(rows)
    site.gub("run", "--model", "popular")
    site.gub("recommend", "--out", "lists.jsonl")
    lines = [json.loads(line) for line in (site.folder / "lists.jsonl").read_text().splitlines()]
    for found in (pl.DataFrame(lines), site.export, table(site.gub("recommend").out)):
        assert (set(found["user"]), set(found["item"])) == (set(users), set(items))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--set", "columns.user=who"], "who"),
        (["run", "--target", "steal"], "Set target to one of: buy, view"),
        (["run", "--set", "creates=make"], "Set creates to one of"),
        (["run", "--set", "min_target_events=99"], "min_target_events"),
        (["run", "--set", "device=cuda:9"], "device=auto"),
        (["run", "--until", "metric"], "Did you mean 'metrics'"),
        (["run", "nowhere/"], "No files at nowhere/"),
        (["ui", "--set", "retrain.cron=nightly"], "five cron fields"),
        (["recommend"], "gub run"),
        (["rollback"], "no earlier champion"),
        (["promote"], "gub run"),
        (["serve", "--host", "0.0.0.0"], "GUB_SERVE_TOKEN"),
    ],
)
def test_a_mistake_gets_one_line(site, arguments, words):
    said = site.gub(*arguments, status=1)
    assert words in said.err
    assert said.err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--model", "ease"], "--model ease"), (["--out", "x.txt"], ".parquet"), (["-k", 0], "-k")],
)
def test_a_mistake_in_recommend_is_named(published, arguments, words):
    assert words in published.gub("recommend", *arguments, status=1).err


def test_the_home_remembers_its_target(site):
    site.gub("run", "--until", "metrics", "--model", "popular")
    site.write_log([(*row[:1], "view", *row[2:]) for row in community_rows(seed=1)], "more.csv")
    assert "Target: buy" in site.gub("run", "--until", "triples").out
    site.write_log([("a", "view", "x", 1)])
    assert "remembers" in site.gub("run", "--until", "triples", status=1).err


def test_the_sample_is_called_synthetic_and_never_replaces_a_real_champion(site):
    rule = ["--model", "popular"]
    (site.folder / "logs").rename(site.folder / "real")
    assert "SYNTHETIC" in site.gub("run", *rule).out
    assert site.metrics["synthetic"]
    assert "synthetic" in site.gub("recommend", "--user", "x").err
    assert "synthetic" not in site.gub("run", "real", *rule).out
    site.gub("sample", "--out", "copy.parquet")
    assert "never replaces" in site.gub("run", "copy.parquet", *rule).out
    assert "synthetic" in site.gub("promote", status=1).err
    assert site.ledger.champions == [2]
    assert "u1" in site.export["user"]


def test_the_time_protocol_and_the_item_table(site):
    (site.folder / "items.csv").write_text("item,tags,available\ni0-5,a|b,no\ni0-6,a,yes\n")
    site.write_log(later_rows(["new"]), "more.csv")
    said = site.gub("run", "--set", "protocol=time", "--set", "items.path=items.csv").out
    assert "of the later target events" in said
    assert "i0-5" not in site.export["item"]
    assert "i0-6" in site.export["item"]


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], {"pydantic", "duckdb", "torch"}),
        (["triples", "logs"], {"torch", "mlflow", "dagster"}),
    ],
)
def test_quick_commands_import_nothing_heavy(site, arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "gub_pipeline.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not heavy & imported


@pytest.mark.parametrize("command", ["serve", "ui", "mlflow"])
def test_a_port_in_use_is_said_in_one_line(published, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = published.gub(command, "--port", taken.getsockname()[1], status=1)
    assert "Try another --port" in said.err


def test_a_run_owns_up_to_strays_and_to_a_target_too_rare_for_validation(site):
    rare = [("u1", "gift", "i1-1", 5), ("u1", "gift", "i1-2", 9), ("u2", "view", "i2-1", 2e9)]
    site.write_log(rare, "more.csv")
    said = site.gub("run", "--target", "gift", "--model", "popular").out
    assert "dated far ahead: 1." in said
    assert "too few 'gift' events for validation" in said
    assert "on validation" not in said
