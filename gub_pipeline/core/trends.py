"""How much has been happening to each item lately."""

import torch
from torch import Tensor

from gub_pipeline.core.crowd import crowd_of
from gub_pipeline.core.graph import DAY, Graph
from gub_pipeline.core.keys import AT_ONCE
from gub_pipeline.core.requests import Requests

HALF_LIFE = 3 * DAY
FORGOTTEN = 60  # half-lives, after which an event no longer shows in a float32 sum


def decayed_counts(graph: Graph, at: Tensor, half_life: float) -> Tensor:
    """Each item's events strictly before each time, halved every half-life: [times, items].

    Time stands still after the crowd's last event. The result may be a view that other calls
    share: do not write to it.
    """
    graph = crowd_of(graph)
    at = at.clamp(max=graph.end)
    if bool((at == graph.end).all()):
        latest = graph.memo(("trend", half_life), lambda: _sweep(graph, at[:1], half_life))
        return latest.expand(len(at), -1)
    moments, row = at.unique(return_inverse=True)
    return _sweep(graph, moments, half_life)[row]


def trending(requests: Requests, half_life: float = HALF_LIFE) -> Tensor:
    """Decayed counts, with a far slower decay to order the items that have gone quiet."""
    slow = decayed_counts(requests.graph, requests.at, 1000 * half_life)
    return torch.add(decayed_counts(requests.graph, requests.at, half_life), slow, alpha=1e-6)


def _sweep(graph: Graph, moments: Tensor, half_life: float) -> Tensor:
    """Credit each event to the first moment after it, then carry the counts forward.

    It goes on from where the last sweep ended if it can, so blocks of requests in order of time
    read the log only once between them.
    """
    items, ends = len(graph.ids.item), graph.memo("ends of sweeps", dict[float, tuple[int, Tensor]])
    counts = torch.zeros(len(moments), items, device=graph.device)
    first, since = int(moments[0]), int(moments[0]) - int(FORGOTTEN * half_life)
    if (end := ends.get(half_life)) and since < end[0] <= first:
        since, carried = end[0], end[1] * 2 ** ((end[0] - first) / half_life)
        counts[0] = carried.masked_fill_(carried < 2.0**-FORGOTTEN, 0)
    bounds = torch.stack([moments.new_tensor(since), moments[-1]])
    start, stop = torch.searchsorted(graph.events.time, bounds).tolist()
    for begin in range(start, stop, AT_ONCE):
        events = graph.events[begin : min(begin + AT_ONCE, stop)]
        row = torch.searchsorted(moments, events.time, right=True)
        weights = torch.exp2(((events.time - moments[row]) / half_life).clamp_(min=-FORGOTTEN))
        counts.view(-1).index_add_(0, row * items + events.item, weights)
    for index, fade in enumerate(torch.exp2(-moments.diff() / half_life).tolist()):
        counts[index + 1].add_(counts[index], alpha=fade)
    ends[half_life] = int(moments[-1]), counts[-1].clone()
    return counts
