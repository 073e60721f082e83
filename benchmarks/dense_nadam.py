"""Does updating only a step's own rows cost accuracy? `gub` beside a dense version of itself.

python -m benchmarks.dense_nadam LOG --target BEHAVIOR [--seeds 3]
"""

import argparse
import statistics
import tempfile
from unittest.mock import patch

import torch

from gub_pipeline.commands.run import run_until
from gub_pipeline.core.fitting import Plan, fit
from gub_pipeline.core.models import transe_training
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.core.ranking import rank_holdout


def every_row(touched, spare):
    """A bag for each row of the table, most of them empty."""
    rows = torch.arange(spare).repeat(len(touched), 1)
    ordered, order = touched.sort(dim=1, stable=True)
    return rows, order, torch.searchsorted(ordered, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("--target", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        split = run_until("split", {"logs": [args.log], "target": args.target, "home": home}).split
    for label, bags in (("own rows", transe_training.row_bags), ("dense", every_row)):
        with patch.object(transe_training, "row_bags", bags):
            fits = [fit(Plan("gub", TransE.Config(), seed), split) for seed in range(args.seeds)]
        figures = [rank_holdout(each.model, split.test).summary() for each in fits]
        for scope, name in (("sampled", "hr_at_10"), ("full", "ndcg_at_10")):
            mean, spread = (
                statistics.mean(own[scope][key] for own in figures)
                for key in (name, f"{name}_ci95")
            )
            print(f"{label}: {scope} {name} {mean:.3f} ± {spread:.3f}", flush=True)


if __name__ == "__main__":
    main()
