"""Which log is served: the newest, unless it has shrunk or been rewritten."""

from collections.abc import Callable
from dataclasses import replace

import torch

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.keys import among, distinct
from gub_pipeline.core.saving import load_graph, save_graph
from gub_pipeline.files import atomic
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Ledger, Snapshot


def share_kept(old: Graph, new: Graph) -> float:
    """The share of one log's triples that another still has."""
    kept = among(*(distinct(graph.signatures(graph.events)) for graph in (old, new)))
    return int(kept.count_nonzero()) / len(kept)


def offer(
    home: Home, ledger: Ledger, log: Snapshot, graph: Callable[[], Graph], min_share: float
) -> None:
    """Store a log, and serve from it if it is the newest and sound."""
    if not home.snapshot(log.name).exists():
        with atomic(home.snapshot(log.name)) as draft:
            save_graph(graph(), draft)
    latest = ledger.latest_log
    if log.synthetic and latest and not latest.synthetic:
        return
    # A long run ends after refreshes that began later, and must not undo them.
    if latest is None or log.listed >= latest.listed or latest.synthetic != log.synthetic:
        ledger.latest_log = log
        _trust_if_sound(home, ledger, min_share)


def follow_champion(home: Home, ledger: Ledger, min_share: float) -> None:
    """After a change of champion, take its target and its log, or the newest if that is sound."""
    champion = ledger.version(ledger.champions[-1])
    ledger.trusted_log = champion.log
    if not champion.log.synthetic:
        ledger.target = champion.target
    _trust_if_sound(home, ledger, min_share)


def served_graph(home: Home, trusted: Snapshot, latest: Snapshot) -> Graph:
    """A suspect log adds nothing, but the users it lacks and the items it withdraws still go."""
    graph = load_graph(home.snapshot(trusted.name))
    if latest.name == trusted.name or latest.synthetic != trusted.synthetic:
        return graph
    newest = load_graph(home.snapshot(latest.name))
    staying = newest.ids.user.rows(graph.ids.user.ids) >= 0
    rows = newest.ids.item.rows(graph.ids.item.ids)
    available = torch.where(
        rows >= 0, newest.attributes.available[rows], graph.attributes.available
    )
    attributes = replace(graph.attributes, listed=graph.catalogue, available=available)
    return replace(graph, attributes=attributes).where(staying[graph.events.user])


def _trust_if_sound(home: Home, ledger: Ledger, min_share: float) -> None:
    trusted, latest = ledger.trusted_log, ledger.latest_log
    if trusted is None or latest is None or trusted.basis != latest.basis:
        return
    if not all(home.snapshot(log.name).exists() for log in (trusted, latest)):
        return
    graphs = (load_graph(home.snapshot(log.name)) for log in (trusted, latest))
    if trusted.name == latest.name or share_kept(*graphs) >= min_share:
        ledger.trusted_log = latest
