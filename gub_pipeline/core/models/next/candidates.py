"""The few items of each request that the blend looks at closely."""

import torch
from torch import Tensor

from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.search import first_allowed, heaviest

CANDIDATES = 160
TRENDING = 48  # the most that are there for their recent events
OWN = 72  # the most that are there because the user touched them
RECENT = 128  # the log's latest events are all read, and earlier ones ever more thinly
SAMPLED, REACH = 384, 20_000


def choose(moment: Moment, first_stage: Tensor) -> tuple[Tensor, Tensor]:
    """The user's own items, trending ones, then the first stage's; and which may be offered.

    Each row is in rising order, and has no item twice.
    """
    graph, past = moment.requests.graph, moment.past
    own, _ = heaviest(past.user, past.item, 1 / (10 + moment.steps), OWN, moment.barred)
    if moment.at_end:
        trending = graph.memo("latest items", lambda: _trending(moment, moment.log_time[:1]))
    else:
        trending = _trending(moment, moment.log_time)
    trending = first_allowed(trending.expand(len(moment), -1), TRENDING, moment.barred)
    sources, count = [own, trending, first_stage], min(CANDIDATES, len(graph.ids.item))
    if (first_stage[:, count - 1] < 0).any():  # a small catalogue has left too few
        sources.append(torch.arange(count, device=graph.device).expand(len(moment), -1))
    items, order = torch.cat(sources, 1).sort(stable=True)
    new = items.diff(prepend=torch.full_like(items[:, :1], -1)) != 0
    early = torch.empty_like(new).scatter_(1, order, new).cumsum(1) <= count
    kept = new & early.gather(1, order)
    offered = order[kept] < OWN + TRENDING + first_stage.shape[1]
    return items[kept].view(-1, count), offered.view(-1, count)


def _trending(moment: Moment, times: Tensor) -> Tensor:
    """The items met most among the events before each time, the latest counting most; or -1."""
    timeline, device = moment.timeline, times.device
    thinned = RECENT * (REACH / RECENT) ** torch.linspace(0, 1, SAMPLED, device=device)
    back = torch.cat([torch.arange(RECENT, device=device), thinned.long()])
    places = timeline.before(times)[:, None] - 1 - back
    items, order = timeline.log.item[places.clamp(min=0)].sort(stable=True)
    votes = ((places >= 0) * (1 + back) ** -0.5).gather(1, order)
    totals = torch.zeros_like(votes).scatter_add_(1, torch.searchsorted(items, items), votes)
    best = totals.topk(TRENDING, sorted=False)
    return items.gather(1, best.indices).long().where(best.values > 0, -1)
