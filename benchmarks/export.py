"""Every user's top 10, from vectors to a Parquet file, beside `implicit` on the same vectors.

    python -m benchmarks.export --peers PYTHON [--users 100000] [--items 100000] [--threads 2]

PYTHON is an interpreter that has implicit. Both sides leave out each user's own items. The peer
only returns arrays; our time includes naming the ids and writing the file. The vectors are random,
which is the worst case for an index, so the search is exact.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

K, OWN_ITEMS = 10, 20


def peer(folder, threads):
    """Runs under the peer's interpreter."""
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    data, model = np.load(Path(folder, "work.npz")), AlternatingLeastSquares(num_threads=threads)
    model.user_factors, model.item_factors = data["users"], data["items"]
    own = csr_matrix((np.ones(len(data["user"]), np.float32), (data["user"], data["item"])))
    started = time.perf_counter()
    model.recommend(np.arange(own.shape[0]), own, K)
    print(time.perf_counter() - started)


def main():
    import torch

    from benchmarks.training import random_graph
    from gub_pipeline.core.models.transe import TransE
    from gub_pipeline.core.recommender import Recommender
    from gub_pipeline.core.rules import Rules
    from gub_pipeline.serving.export import list_frames, write_lists

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--dim", type=int, default=TransE.Config().dim)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    graph = random_graph(args.users, args.items, OWN_ITEMS * args.users)
    model = TransE(TransE.Config(dim=args.dim), graph.ids, Rules("0"))
    model.trained_users[:] = model.trained_items[:] = True
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        write_lists(list_frames(Recommender("gub", model, graph), K), Path(folder, "lists.parquet"))
        ours, events = time.perf_counter() - started, graph.events
        tables = {
            "users": model.users,
            "items": model.items,
            "user": events.user,
            "item": events.item,
        }
        np.savez(Path(folder, "work.npz"), **{name: own.numpy() for name, own in tables.items()})
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(args.threads))
        command = [
            args.peers,
            "-P",
            "-W",
            "ignore",
            __file__,
            "--as-peer",
            folder,
            str(args.threads),
        ]
        theirs = float(subprocess.check_output(command, env=os.environ | threads))
    print(f"gub {ours:.1f} s, implicit {theirs:.1f} s, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as-peer"]:
        peer(sys.argv[2], int(sys.argv[3]))
    else:
        main()
