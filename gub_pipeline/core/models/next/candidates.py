"""The few items of each request that the blend looks at closely."""

import torch
from torch import Tensor

from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.ranking import top
from gub_pipeline.core.rules import Rules

CANDIDATES = 160
TRENDING = 48  # the most that are there for their recent events
OWN = 72  # the most that are there because the user touched them
RECENT = 128  # the log's latest events are all read, and earlier ones ever more thinly
SAMPLED, REACH = 384, 20_000
CHOSEN, EXCLUDED = 1e4, -1e9


def choose(moment: Moment, first_stage: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    """Trending items, the user's own, then the first stage's best; and which may be offered."""
    requests, history = moment.requests, moment.requests.history
    graph = requests.graph
    absent = graph.memo("absent", lambda: torch.where(graph.catalogue, 0, EXCLUDED))
    priority = first_stage + absent
    if moment.at_end:
        items, weights = graph.memo("latest items", lambda: _trending(moment, moment.log_time[:1]))
    else:
        items, weights = _trending(moment, moment.log_time)
    shape = (len(moment), TRENDING)
    priority.scatter_add_(1, items.expand(shape), ((weights > 0) * CHOSEN).expand(shape))
    barring = rules.barring(graph, history, requests.relation).nonzero()[:, 0]
    priority[history.user[barring], history.item[barring]] = EXCLUDED
    past = moment.past
    open_ = (priority[past.user, past.item] > EXCLUDED / 2).nonzero()[:, 0]
    pairs, pair = graph.pairs(past)[open_].unique(return_inverse=True)
    weights = priority.new_zeros(len(pairs)).index_add_(0, pair, 1 / (10 + moment.steps[open_]))
    owners = pairs // priority.shape[1]
    order = (owners - weights.double() / 10).argsort(stable=True)  # weights stay under 10
    places = torch.arange(len(order), device=order.device) - torch.searchsorted(owners, owners)
    priority.view(-1)[pairs[order[places < OWN]]] = CHOSEN
    best = top(priority, min(CANDIDATES, priority.shape[1]))
    return best, priority.gather(1, best) > EXCLUDED / 2


def _trending(moment: Moment, times: Tensor) -> tuple[Tensor, Tensor]:
    """The items met most among the events before each time, the latest counting most."""
    timeline, device = moment.timeline, times.device
    thinned = RECENT * (REACH / RECENT) ** torch.linspace(0, 1, SAMPLED, device=device)
    back = torch.cat([torch.arange(RECENT, device=device), thinned.long()])
    places = timeline.before(times)[:, None] - 1 - back
    items, order = timeline.log.item[places.clamp(min=0)].sort(stable=True)
    votes = ((places >= 0) * (1 + back) ** -0.5).gather(1, order)
    totals = torch.zeros_like(votes).scatter_add_(1, torch.searchsorted(items, items), votes)
    best = totals.topk(TRENDING, sorted=False)
    return items.gather(1, best.indices), best.values
