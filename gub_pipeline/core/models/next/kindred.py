"""Who had the asker's items at about the same time, and whether they have had a candidate."""

import torch
from torch import Tensor

from gub_pipeline.core.graph import HOUR
from gub_pipeline.core.models.next.moment import Moment

AROUND = 8  # how many of an item's events on each side of the asker's own
VIEWERS = 16  # how many of a candidate's latest events
BUCKETS = 4096  # users are told apart by a hash, so that the cost does not grow with their number
CASUAL = 20  # a user with many more triples than this is alike to everyone, and counts for less


def of_alike_users(moment: Moment, items: Tensor) -> Tensor:
    """How alike a candidate's latest users are to the asker, and its first: [requests, n, 8]."""
    timeline, log, at = moment.timeline, moment.timeline.log, moment.log_time
    last, first = timeline.latest(items, at)[:, :, None], timeline.starts[items][:, :, None]
    back = torch.arange(VIEWERS, device=items.device)
    rows = torch.cat([last - back, first], 2)
    real = (rows >= first) & (last >= 0)
    positions = timeline.positions(rows * real)
    users = log.user.take(positions).long()
    counted = (real & log.first.take(positions)) * CASUAL
    weights = (counted / (CASUAL + timeline.triples_so_far(positions, users))).sqrt_()
    cells = _buckets(moment).take(users).flatten(1).expand(2, -1, -1)
    alike = _meetings(moment).gather(2, cells).view(2, *users.shape).mul_(weights)
    waits = (at[:, None, None] - log.time.take(positions[:, :, :-1])).clamp_(min=0)
    latest, fadings = alike[..., :-1], (1, 1 / (1 + back), 1 / (1 + waits / HOUR))
    sums = torch.cat([*((latest * fading).sum(3) for fading in fadings), alike[..., -1]])
    return (4 * sums).log1p().permute(1, 2, 0)


def _meetings(moment: Moment) -> Tensor:
    """How often each bucket met the asker on an item, and how closely: [2, requests, BUCKETS]."""
    timeline, log, (own, then) = moment.timeline, moment.timeline.log, moment.arrivals
    items = own.item.clamp(min=0)
    first, last = timeline.starts[items, None], timeline.latest(items, moment.log_time)[:, :, None]
    rows = then[:, :, None].maximum(first - 1) + torch.arange(1 - AROUND, AROUND + 1).to(then)
    real = (own.item >= 0)[:, :, None] & (rows >= first) & (rows <= last)
    positions = timeline.positions(rows * real)
    gaps = (log.time.take(positions) - own.time[:, :, None]).abs()
    real &= log.first.take(positions) & (gaps > 0)  # at no gap is the asker's own event
    votes = torch.stack([real.float(), real / (1 + gaps / HOUR)]).flatten(2)
    cells = _buckets(moment).take(log.user.take(positions).long()).flatten(1).expand(2, -1, -1)
    return votes.new_zeros(2, len(moment), BUCKETS).scatter_add_(2, cells, votes)


def _buckets(moment: Moment) -> Tensor:
    graph = moment.requests.graph
    return graph.memo("buckets", lambda: graph.ids.user.hashes.to(graph.device) % BUCKETS)
