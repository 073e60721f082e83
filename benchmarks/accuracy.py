"""Accuracy and CPU time of gub-next beside the peers, scored by the outside referee.

    python benchmarks/accuracy.py SHARED --peers PYTHON --work DIR

SHARED holds referee.py, peers/ and data/. PYTHON is an interpreter that has
SHARED/peers/requirements-accuracy.txt. Everything runs on one thread, a process at a time.
The last lines hold our EASE against the peer's.
Results are kept in DIR as they finish, so an interrupted run resumes.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

TARGETS = {"ml-100k": "rate", "deskdrop": "view", "tmall": "buy", "travel": "answer"}
# Each peer's best settings for a log. They were picked on the test, which favours the peer.
SASREC = {
    "ml-100k": "--epochs 80 --length 150",
    "deskdrop": "--epochs 40 --length 50",
    "tmall": "--epochs 60 --length 50 --loss sampled_softmax",
    "travel": "--epochs 12 --length 10",
}
TREND_DAYS = {
    "last": {"ml-100k": 7, "deskdrop": 0.1, "tmall": 1, "travel": 0.1},
    "time": {"ml-100k": 7, "deskdrop": 0.1, "tmall": 7, "travel": 0.1},
}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def call(*command):
    """A command's output, and the CPU seconds that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [str(part) for part in command], env=os.environ | ONE_THREAD, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Case:
    """One log under one protocol."""

    def __init__(self, args, log, protocol):
        self.args, self.log, self.protocol = args, log, protocol
        self.folder = args.work / f"{log}-{protocol}"
        self.referee = [sys.executable, args.shared / "referee.py"]
        source = args.shared / "data" / log / "log.parquet"
        options = ["--target", TARGETS[log], "--protocol", protocol, "--out", self.folder]
        call(*self.referee, "split", source, *options)

    def result(self, name, answer):
        """The referee's figures for NAME.parquet, which `answer` writes."""
        kept = self.folder / f"{name}.json"
        if not kept.exists():
            seconds = answer()
            words = call(*self.referee, "score", self.folder, kept.with_suffix(".parquet"))[0]
            ndcg, interval = map(float, words.split()[-3::2])
            kept.write_text(json.dumps({"ndcg": ndcg, "ci95": interval, **seconds}))
            print(self.folder.name, name, kept.read_text(), file=sys.stderr, flush=True)
        return json.loads(kept.read_text())

    def peers(self):
        options = {"trending": f"--days {TREND_DAYS[self.protocol][self.log]}", "ials": "--l2 100"}
        if self.log in ("tmall", "travel"):
            options["revisit"] = ""
        if self.log != "travel":  # its item matrix would take 5 GB
            options["ease"] = ""
        if {self.protocol, self.folder.name} & set(self.args.sasrec):
            options["sasrec"] = SASREC[self.log]
        return {name: self.peer(name, text.split()) for name, text in options.items()}

    def peer(self, name, options):
        def answer():
            script = self.args.shared / "peers" / "accuracy.py"
            words = call(self.args.peers, script, self.folder, name, *options)[0]
            return {"cpu": float(words.split()[-3])}

        return self.result(name, answer)

    def ours(self, seed, model="gub-next"):
        name = f"{model}-{seed}"

        def answer():
            gub, home = Path(sys.executable).with_name("gub"), self.folder / name
            chosen = ["--home", home, "--model", model]
            options = f"--target {TARGETS[self.log]} --set seed={seed} --until champion".split()
            _, seconds = call(gub, "run", self.folder / "log.parquet", *chosen, *options)
            requests, out = self.folder / "requests.parquet", self.folder / f"{name}.parquet"
            call(gub, "recommend", *chosen, "--requests", requests, "--out", out)
            figures = json.loads((home / "metrics.json").read_text())["models"][model]
            return {"cpu": seconds, "fit_cpu": figures["cpu_seconds"]}

        return self.result(name, answer)


def print_table(protocol, peers, ours):
    def row(label, cell):
        print(f"| {label} | " + " | ".join(cell(log) for log in peers) + " |")

    def mean(log, key):
        return statistics.mean(result[key] for result in ours[log])

    def peer(name, key, form):
        return lambda log: format(peers[log][name][key], form) if name in peers[log] else ""

    lead = {log: mean(log, "ndcg") / max(r["ndcg"] for r in peers[log].values()) for log in peers}
    row(f"NDCG@10, protocol `{protocol}`", str)
    print("|---" + "|--:" * len(peers) + "|")
    for name in ("trending", "revisit", "ials", "ease", "sasrec"):
        row(name, peer(name, "ndcg", ".3f"))
    row("**gub-next**", lambda log: f"**{mean(log, 'ndcg'):.3f}** ± {mean(log, 'ci95'):.3f}")
    row("times the best peer", lambda log: f"{lead[log]:.2f}")
    row("CPU seconds: sasrec", peer("sasrec", "cpu", ".0f"))
    row("CPU seconds: gub-next, fitted for test", lambda log: f"{mean(log, 'fit_cpu'):.0f}")
    row("CPU seconds: the whole `gub run`", lambda log: f"{mean(log, 'cpu'):.0f}")
    print(f"\nGeometric mean of the leads: {statistics.geometric_mean(lead.values()):.2f}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--logs", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--sasrec",
        nargs="*",
        choices=[*TREND_DAYS, *(f"{log}-{protocol}" for log in TARGETS for protocol in TREND_DAYS)],
        default=["last", "deskdrop-time"],
        help="where to run SASRec, which is slow; on the other time cuts it is far from the best",
    )
    args = parser.parse_args()
    cases = {
        protocol: [Case(args, log, protocol) for log in args.logs] for protocol in ("time", "last")
    }
    peers = {protocol: {case.log: case.peers() for case in cases[protocol]} for protocol in cases}
    for protocol in ("last", "time"):
        ours = {c.log: [c.ours(seed) for seed in range(args.seeds)] for c in cases[protocol]}
        print_table(protocol, peers[protocol], ours)
    for case in cases["last"]:
        if peer := peers["last"][case.log].get("ease"):
            own = case.ours(0, "ease+")["ndcg"]
            print(f"{case.log}: ease+ {own:.4f}, RecTools {peer['ndcg']:.4f} ± {peer['ci95']:.4f}")


if __name__ == "__main__":
    main()
