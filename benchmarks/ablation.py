"""What each part of gub-next is worth, and how well it ranks items that training never saw.

    python benchmarks/ablation.py SHARED

SHARED holds data/. A part is taken away by fitting the blend again with that signal set to 0.
The networks and the candidates stay the same.
"""

import argparse
import copy
from dataclasses import replace
from pathlib import Path

import torch

from gub_pipeline.core.devices import reproducible
from gub_pipeline.core.fitting import Plan, fit
from gub_pipeline.core.graph import Attributes, Events, Graph, Ids
from gub_pipeline.core.keys import occurrence
from gub_pipeline.core.metrics import Ranks, interval
from gub_pipeline.core.models.next import calibration, signals
from gub_pipeline.core.models.next.blend import Blend
from gub_pipeline.core.models.next.model import Next
from gub_pipeline.core.protocols import PROTOCOLS
from gub_pipeline.core.ranking import rank_holdout
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from gub_pipeline.core.vocabulary import Vocabulary

TARGETS = {"ml-100k": "rate", "deskdrop": "view", "tmall": "buy", "travel": "answer"}
CREATES = {"travel": "ask"}
PLAN = Plan("gub-next", Next.Config())
HIDDEN_SHARE = 0.1


def read(folder):
    import polars as pl

    log = pl.read_parquet(folder / "log.parquet").sort("timestamp", maintain_order=True)
    pairs = []
    if (folder / "items.csv").exists():
        table = pl.read_csv(folder / "items.csv", infer_schema=False).drop_nulls()
        pairs = [(item, tag) for item, tags in table.rows() for tag in tags.split("|")]
    names = [log[column].cast(pl.String).to_list() for column in ("user", "behavior", "item")]
    return graph_of(*names, torch.tensor(log["timestamp"].dt.epoch("us").to_list()), pairs)


def graph_of(users, behaviors, items, times, pairs):
    tagged, tags = [item for item, _ in pairs], [tag for _, tag in pairs]
    columns = (users, behaviors, items + tagged, tags)
    ids = Ids(*(Vocabulary(list(dict.fromkeys(column))) for column in columns))
    user, relation, item = ids.user.rows(users), ids.relation.rows(behaviors), ids.item.rows(items)
    first = occurrence((user * len(ids.item) + item) * len(ids.relation) + relation) == 0
    tagged = ids.item.rows(tagged)
    listed = tagged.bincount(minlength=len(ids.item)) > 0
    attributes = Attributes(listed, torch.ones_like(listed), tagged, ids.tag.rows(tags))
    return Graph(ids, Events(user, relation, item, times, first), attributes)


def ndcg(ranks):
    return "{:.3f} ± {:.3f}".format(*interval(ranks.per_user("full", "ndcg")))


def unblended(model):
    alone = copy.deepcopy(model)
    alone.blend = Blend()
    return alone


def without(signal):
    """A hook that hides one signal from a blend."""
    kept = torch.ones(sum(signals.WIDTHS.values()))
    kept[signals.columns_of(signal)] = 0
    return lambda _, given: replace(given[0], signals=given[0].signals * kept.to(given[0].signals))


def ablate(graph, log, protocol):
    split = make_split(graph, Rules(TARGETS[log]), protocol)
    result = fit(PLAN, split)
    figures = {"gub-next": ndcg(rank_holdout(result.model, split.test))}
    with reproducible(0, graph.device):
        validated = [(result.checkpoints[h.protocol].model, h) for h in split.validations]
        lessons = calibration.gather(validated, PLAN.config.practice)
        for signal in signals.WIDTHS:
            model = unblended(result.model)
            model.blend.register_forward_pre_hook(without(signal))
            calibration.teach(model, [], lessons)
            figures[f"without `{signal}`"] = ndcg(rank_holdout(model, split.test))
    return figures | {"the network alone": ndcg(rank_holdout(unblended(result.model), split.test))}


def hidden_items(graph, log, creates=None):
    """Hide a tenth of the tagged items. Each user's first target among them is ranked in them."""
    rules, events = Rules(TARGETS[log], creates), graph.events
    lots = torch.rand(len(graph.ids.item), generator=torch.Generator().manual_seed(0))
    hidden = graph.attributes.listed & (lots < HIDDEN_SHARE)
    shown = ~hidden[events.item]
    model = fit(PLAN, make_split(graph.where(shown), rules)).model
    served = graph.where(shown | rules.creations(graph, events))
    asked = events[~shown & (events.relation == rules.relation(graph))]
    requests = Requests(graph.where(shown), asked.user, asked.time, rules.relation(graph))
    asked = asked[requests.history_lengths > 0]
    asked = asked[occurrence(asked.user) == 0]

    def among_hidden(score):
        ranks = []
        for part, block in Requests(served, asked.user, asked.time, requests.relation).blocks():
            scores = score(block)
            own = scores.gather(1, asked.item[part, None])
            ranks.append((scores[:, hidden] >= own).sum(1, keepdim=True))
        return ndcg(Ranks(torch.cat(ranks), torch.cat(ranks)))

    alone = among_hidden(unblended(model).score)
    if creates:
        return {
            "the network alone, with tags and creator": alone,
            "gub-next, with tags and the creating event": among_hidden(model.score),
        }
    with reproducible(0, graph.device):
        chance = among_hidden(lambda block: torch.rand(len(block), len(hidden)))
    return {
        "hidden items, requests": f"{int(hidden.sum())}, {len(asked)}",
        "a random order": chance,
        "the network alone, with tags": alone,
        "gub-next, with tags": among_hidden(model.score),
    }


def print_table(title, columns):
    print(f"| {title} | " + " | ".join(columns) + " |\n|---" + "|--:" * len(columns) + "|")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} | " + " | ".join(each.get(row, "") for each in columns.values()) + " |")
    print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--logs", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    args = parser.parse_args()
    graphs = {log: read(args.shared / "data" / log) for log in args.logs}
    for protocol in args.protocols:
        columns = {log: ablate(graph, log, protocol) for log, graph in graphs.items()}
        print_table(f"NDCG@10, protocol `{protocol}`", columns)
    columns = {log: hidden_items(g, log) for log, g in graphs.items() if len(g.ids.tag)}
    for log in columns.keys() & CREATES.keys():
        columns[log] |= hidden_items(graphs[log], log, CREATES[log])
    print_table("NDCG@10 among hidden items", columns)


if __name__ == "__main__":
    main()
