"""What one training step costs as the tables grow: python -m benchmarks.steps

Both models have their default settings and one thread. Work done once an epoch is not timed.
"""

import statistics
import time
from unittest.mock import patch

import torch

from benchmarks.training import random_graph
from gub_pipeline.core.models import model_class
from gub_pipeline.core.models.next.network_training import NetworkTraining
from gub_pipeline.core.models.transe_training import TransETraining
from gub_pipeline.core.rules import Rules

STEPS = {"gub": (TransETraining, "step"), "gub-next": (NetworkTraining, "_step")}
SIZES = [(10_000, 5_000), (100_000, 50_000), (1_000_000, 500_000)]  # users and items
TRIPLES = 150_000


def milliseconds(name, graph):
    step, times, kind = getattr(*STEPS[name]), [], model_class(name)

    def timed(*arguments):
        started = time.perf_counter()
        result = step(*arguments)
        times.append(time.perf_counter() - started)
        return result

    with patch.object(*STEPS[name], timed):
        next(kind(kind.Config(), graph.ids, Rules("0")).epochs(graph, 1))
    return 1000 * statistics.median(times)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for users, items in SIZES:
        graph = random_graph(users, items, TRIPLES)
        figures = ", ".join(f"{name} {milliseconds(name, graph):.1f} ms" for name in STEPS)
        print(f"{users:,} users, {items:,} items: {figures}", flush=True)
