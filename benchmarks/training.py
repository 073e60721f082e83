"""TransE training speed, in triples a second, at the GUB paper's larger setting.

    python -m benchmarks.training [--device cuda] [--threads 1 2] [--shared DIR --peers PYTHON]

With --shared, PyTorch-BigGraph does the same work in the same run; PYTHON is an interpreter that
has DIR/peers/requirements-speed.txt. Without it, only torch, numpy and safetensors are needed.
"""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

import torch

from gub_pipeline.core.devices import pick_device, product_dtype
from gub_pipeline.core.graph import Attributes, Events, Graph, Ids
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.vocabulary import Vocabulary

CONFIG = TransE.Config(dim=400, margin=0.1, negatives=256, batch_size=2048)


def random_graph(users, items, count):
    torch.manual_seed(0)
    ids = Ids(*(Vocabulary([str(row) for row in range(n)]) for n in (users, 1, items, 0)))
    user, item = torch.randint(users, (count,)), torch.randint(items, (count,))
    first = torch.ones(count, dtype=torch.bool)
    events = Events(user, torch.zeros_like(user), item, torch.arange(count), first)
    return Graph(ids, events, Attributes.none(items))


def ours(graph):
    """Start-up is taken out, as it is for the peer: epochs two to four are timed."""
    epochs = TransE(CONFIG, graph.ids, Rules("0")).to(graph.device).epochs(graph, 4)
    next(epochs)
    started = time.perf_counter()
    for _ in range(3):
        next(epochs)  # reads the loss, and so waits for the device
    return 3 * len(graph) / (time.perf_counter() - started)


def biggraph(args, threads):
    command = [args.peers, args.shared / "peers" / "speed.py", "biggraph", f"--threads={threads}"]
    return float(subprocess.check_output(command, text=True).split()[-2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--users", type=int, default=3716)
    parser.add_argument("--items", type=int, default=9205)
    parser.add_argument("--triples", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--shared", type=Path)
    parser.add_argument("--peers", type=Path)
    args = parser.parse_args()
    device = pick_device(args.device)
    graph = random_graph(args.users, args.items, args.triples).to(device)
    print(f"{device}, products in {product_dtype(device)}")
    for threads in args.threads:
        torch.set_num_threads(threads)
        speed = statistics.median(ours(graph) for _ in range(args.repeats))
        line = f"{threads} thread(s): gub {speed:,.0f} triples/s"
        if args.shared:
            peer = biggraph(args, threads)
            line += f", PyTorch-BigGraph {peer:,.0f}, ratio {speed / peer:.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
