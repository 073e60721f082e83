"""The unattended loop on a real log: retraining, serving under load, and time to the lists.

    python benchmarks/operating.py SHARED --work DIR [--parts retrain serve refresh]

The travel log is split into its first 98% and the rest. `serve` and `refresh` use the home that
`retrain` leaves in DIR. All traffic goes to a server that this script starts on loopback.
"""

import argparse
import asyncio
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

BIN = Path(sys.executable).parent
PORT, CONNECTIONS = 8765, 64
SETTINGS = 'target = "answer"\ncreates = "ask"\n'


def gub(work, *arguments):
    started = time.perf_counter()
    subprocess.run([BIN / "gub", *arguments], cwd=work, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def get(path):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{PORT}{path}") as answer:
        return json.load(answer)


def wait_for(condition, seconds=180):
    started = time.perf_counter()
    while not condition():
        if time.perf_counter() - started > seconds:
            sys.exit("Timed out.")
        time.sleep(0.2)
    return time.perf_counter() - started


@contextmanager
def running(work, *command):
    process = subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def retrain(args, log):
    work, cut = args.work, int(0.98 * len(log))
    (work / "logs").mkdir(parents=True)
    (work / "gub.toml").write_text(SETTINGS)
    log[:cut].write_parquet(work / "logs" / "1.parquet")
    gub(work, "run")
    log[cut:].write_parquet(work / "logs" / "2.parquet")
    totals = {}
    for label, home in (("continued", ".gub"), ("cold", "cold")):
        whole = gub(work, "run", "--home", home)
        models = json.loads((work / home / "metrics.json").read_text())["models"]
        totals[label] = whole, sum(own["seconds"] for own in models.values())
        print(f"{label}: whole run {whole:.0f} s, of which fitting {totals[label][1]:.0f} s")
        for name in ("gub", "gub-next"):
            own, full = models[name], models[name]["full"]
            print(
                f"  {name}: {own['seconds']:.0f} s, parent {bool(own['parent_run'])}, "
                f"NDCG@10 {full['ndcg_at_10']:.3f} ± {full['ndcg_at_10_ci95']:.3f}"
            )
    whole, fitting = (warm / cold for warm, cold in zip(*totals.values(), strict=True))
    print(f"continued / cold: whole run {whole:.2f}, fitting {fitting:.2f}")


async def load(users, rate, seconds, options=""):
    """Requests at a fixed rate. Latency counts from when each was due, so a stall is not hidden."""
    due, results = asyncio.Queue(), []

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", PORT)
        while (moment := await due.get()) is not None:
            path = f"/recommend?user={random.choice(users)}&k=10{options}"
            writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            version = body.rpartition(b'"version":')[2].partition(b",")[0]
            results.append((time.perf_counter() - moment, head[9:12] == b"200", version))
        writer.close()

    workers = [asyncio.create_task(connection()) for _ in range(CONNECTIONS)]
    await asyncio.sleep(0.5)
    started = time.perf_counter()
    for number in range(rate * seconds):
        if (wait := started + number / rate - time.perf_counter()) > 0:
            await asyncio.sleep(wait)
        due.put_nowait(started + number / rate)
    for _ in workers:
        due.put_nowait(None)
    await asyncio.gather(*workers)
    latencies, good, versions = zip(*results, strict=True)
    cuts = statistics.quantiles(latencies, n=100)
    return (
        f"{len(results) / (time.perf_counter() - started):,.0f} requests/s, "
        f"p50 {1000 * cuts[49]:.1f} ms, p99 {1000 * cuts[98]:.1f} ms, "
        f"{good.count(False)} errors, {len(set(versions))} version(s)"
    )


def serve(args, log):
    users = log["user"].unique().sort().to_list()
    with running(args.work, BIN / "gub", "serve", "--port", str(PORT)):
        wait_for(lambda: get("/health"))
        time.sleep(13)  # it makes its lists
        print(f"serving {get('/health')['model']}:", asyncio.run(load(users, args.rate, 15)))
        print("scored on request:", asyncio.run(load(users, args.rate // 2, 10, "&deny=1")))
        change = subprocess.Popen(
            [BIN / "gub", "rollback"], cwd=args.work, stdout=subprocess.DEVNULL
        )
        print("during a rollback:", asyncio.run(load(users, args.rate, 25)))
        change.wait()
    gub(args.work, "promote")


def refresh(args, log):
    os.environ["DAGSTER_HOME"] = str((args.work / ".gub" / "dagster").absolute())
    user = f"newcomer-{time.time_ns()}"
    with (
        running(args.work, BIN / "gub", "serve", "--port", str(PORT)),
        running(args.work, BIN / "dagster-daemon", "run", "-m", "gub_pipeline.definitions"),
    ):
        time.sleep(60)  # the daemon starts, and deals with the files that are there
        log.tail(3).with_columns(user=pl.lit(user)).write_parquet(
            args.work / "logs" / f"{user}.parquet"
        )
        source = lambda: get(f"/recommend?user={user}")["items"][0]["source"]  # noqa: E731
        print(f"a new file was served after {wait_for(lambda: 'fallback' not in source()):.0f} s")


def main():
    parts = {part.__name__: part for part in (retrain, serve, refresh)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rate", type=int, default=1000)
    args = parser.parse_args()
    os.environ.pop("DAGSTER_HOME", None)  # the home keeps its own history
    log = pl.read_parquet(args.shared / "data" / "travel" / "log.parquet")
    for name in args.parts:
        parts[name](args, log.sort("timestamp", maintain_order=True))


if __name__ == "__main__":
    main()
