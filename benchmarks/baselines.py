"""Seconds an epoch of NeuMF, LightGCN and RecVAE, beside RecBole's on the same work.

    python -m benchmarks.baselines SHARED --peers PYTHON [--log ml-100k] [--threads 1] [--cpu-time]

PYTHON is an interpreter that has torch==2.13.0, recbole==1.2.1, numpy<2 and setuptools<80.
Both sides get the same pairs, layer sizes, negatives and steps an epoch. The first epoch is not
timed, nor is any validation.
"""

import argparse
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from math import ceil
from pathlib import Path

import torch

MODELS = {"neumf": "NeuMF", "lightgcn": "LightGCN", "recvae": "RecVAE"}
EPOCHS = 3


def seconds_each(epoch, cpu_time):
    clock, times = time.process_time if cpu_time else time.perf_counter, []
    for _ in range(1 + EPOCHS):
        started = clock()
        epoch()
        times.append(clock() - started)
    return statistics.median(times[1:])


def graph_of(log):
    """All of a log's behaviours, as one."""
    import polars as pl

    from gub_pipeline.core.graph import Attributes, Events, Graph, Ids
    from gub_pipeline.core.vocabulary import Vocabulary

    rows = pl.col("user", "item").rank("dense").cast(pl.Int64) - 1
    pairs = pl.read_parquet(log).select(rows).unique(maintain_order=True)
    user, item = (torch.tensor(column.to_numpy()) for column in pairs)
    sizes = (int(user.max()) + 1, 1, int(item.max()) + 1, 0)
    ids = Ids(*(Vocabulary([str(row) for row in range(size)]) for size in sizes))
    zeros = torch.zeros_like(user)
    return Graph(ids, Events(user, zeros, item, zeros, zeros == 0), Attributes.none(sizes[2]))


def in_recbole_terms(name, config, graph):
    if name == "recvae":
        users = len(graph.ids.user)
        return {
            "hidden_dimension": config.width,
            "latent_dimension": config.dim,
            "train_batch_size": ceil(users / ceil(users / config.batch_size)),
            "train_neg_sample_args": None,
        }
    batch = ceil(len(graph) / config.steps)
    shared = {"train_neg_sample_args": {"distribution": "uniform", "sample_num": config.negatives}}
    if name == "lightgcn":
        sizes = {"embedding_size": config.dim, "n_layers": config.layers}
        return shared | sizes | {"train_batch_size": batch * config.negatives}
    return shared | {
        "mf_embedding_size": config.dim,
        "mlp_embedding_size": config.dim,
        "mlp_hidden_size": [config.width >> n for n in range(config.layers)],
        "dropout_prob": 0.0,
        "train_batch_size": batch * (1 + config.negatives),
    }


def recbole(name, settings, threads, cpu_time):
    """Runs under the peer's interpreter, in a folder that holds pairs/pairs.inter."""
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer
    from scipy.sparse import dok_matrix

    logging.disable(logging.WARNING)
    dok_matrix._update = lambda self, values: self._dict.update(values)  # SciPy has dropped it
    settings |= {"data_path": ".", "use_gpu": False, "eval_args": {"split": {"RS": [1, 0, 0]}}}
    config = Config(MODELS[name], "pairs", config_dict=settings)
    torch.set_num_threads(threads)
    batches = data_preparation(config, create_dataset(config))[0]
    model = get_model(MODELS[name])(config, batches._dataset)
    trainer = get_trainer(config["MODEL_TYPE"], MODELS[name])(config, model)
    print(seconds_each(lambda: trainer._train_epoch(batches, 0), cpu_time))


def main():
    from gub_pipeline.core.models import model_class
    from gub_pipeline.core.rules import Rules

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--log", default="ml-100k")
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    graph = graph_of(args.shared / "data" / args.log / "log.parquet")
    print(f"{args.log}: {len(graph):,} pairs, {args.threads} thread(s)")
    with tempfile.TemporaryDirectory() as folder:
        pairs = zip(graph.events.user.tolist(), graph.events.item.tolist(), strict=True)
        lines = ["user_id:token\titem_id:token", *(f"{user}\t{item}" for user, item in pairs)]
        Path(folder, "pairs").mkdir()
        Path(folder, "pairs", "pairs.inter").write_text("\n".join(lines))
        for name in args.model or MODELS:
            config = model_class(name).Config()
            epochs = model_class(name)(config, graph.ids, Rules("0")).epochs(graph, config.epochs)
            ours = seconds_each(epochs.__next__, args.cpu_time)
            job = [name, in_recbole_terms(name, config, graph), args.threads, args.cpu_time]
            done = subprocess.run(
                [args.peers.absolute(), Path(__file__).absolute()],
                cwd=folder,
                env=os.environ | {"RECBOLE_JOB": json.dumps(job)},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                sys.exit(f"RecBole failed on {name}:\n{done.stderr}")
            peer = float(done.stdout.split()[-1])
            print(
                f"{name}: {ours:.3f} s, RecBole {peer:.3f} s, ratio {peer / ours:.2f}", flush=True
            )


if __name__ == "__main__":
    if "RECBOLE_JOB" in os.environ:
        recbole(*json.loads(os.environ["RECBOLE_JOB"]))
    else:
        main()
