"""The numbers that the blend sees. None depends on an id or on how many behaviours there are."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gub_pipeline.core.graph import DAY, HOUR, SECOND
from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.models.next.timeline import COMPANIONS, HALF_LIVES, KINDS

OWN_HALF_LIVES = (HOUR, 2 * DAY, 30 * DAY)
# Each signal's columns, in order.
WIDTHS = {"network": 5, "trending": 20, "age": 7, "own history": 18, "goes with": 4}
CONTEXT = 19
NEVER = 10 * 365 * DAY


def of_network(scores: Tensor, tastes: Tensor, totals: Tensor, known: Tensor) -> Tensor:
    chances = scores - totals[:, None]
    tastes = tastes - tastes.mean(1, keepdim=True)
    columns = [(chances.clamp(min=-20) + 7) / 2, (chances + 5).sigmoid() * 2, tastes, known]
    return torch.stack([*columns, torch.ones_like(scores)], 2)


def of_items(moment: Moment, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The candidates' trends and ages, and how busy the log is."""
    timeline, at = moment.timeline, moment.log_time
    rows = timeline.latest(items, at)
    counts, exists = timeline.counts(rows, at), rows >= 0
    recent = counts[:, :, : len(HALF_LIVES)]
    totals = recent.sum(1, keepdim=True) + 1e-3
    shares = ((recent / totals + 1e-4).log() + 6) / 2
    births = timeline.starts[items].clamp(max=len(timeline.times) - 1)
    ends = torch.stack([rows, births], 2)
    waits = (at[:, None, None] - timeline.times[ends]).where(exists[:, :, None], NEVER)
    since = timeline.before(at)[:, None, None] - timeline.keys[ends] % len(timeline.log)
    since = (since.where(exists[:, :, None], 10**6).float().log() - 6) / 3
    last_kind = timeline.kinds[rows]
    flags = torch.stack([exists, exists & (last_kind == 0), exists & (last_kind == 1)], 2)
    ages = torch.cat([_span(waits), since, flags], 2)
    return torch.cat([shares, (counts + 1).log() / 2], 2), ages, totals[:, 0].log() / 3


def of_user(moment: Moment, columns: Tensor, count: int, kinds: Tensor) -> Tensor:
    """What the user did with each candidate. `columns` gives each item's place, or `count`."""
    past = moment.past
    places = columns[past.user, past.item]
    hits = (places < count).nonzero()[:, 0]
    past, steps = past[hits], moment.steps[hits]
    cells, waits = past.user * count + places[hits], moment.user_time[past.user] - past.time
    faded = 1 / (1 + waits[:, None] / waits.new_tensor(OWN_HALF_LIVES))
    by_kind = (one_hot(kinds[past.relation], KINDS)[:, :, None] * faded[:, None]).flatten(1)
    by_step = 1 / (1 + steps[:, None] / steps.new_tensor([1, 20]))
    returned = (cells.diff(prepend=cells[:1] - 1) != 0)[:, None]
    votes = torch.cat([by_kind, by_step, returned], 1)
    sums = votes.new_zeros(len(moment) * count, votes.shape[1]).index_add_(0, cells, votes)
    spans = _span(NEVER - torch.zeros_like(waits)) - _span(waits)
    newest = sums.new_zeros(len(sums)).scatter_reduce_(0, cells, spans, "amax")
    oldest = torch.zeros_like(newest).scatter_reduce_(0, cells, spans, "amin", include_self=False)
    extremes = torch.stack([newest, oldest, newest.sign()], 1)
    return torch.cat([(4 * sums + 1).log(), extremes], 1).unflatten(0, (-1, count))


def of_companions(moment: Moment, columns: Tensor, count: int) -> Tensor:
    """How often others had each candidate right after, or near, the user's latest items."""
    items = moment.companions
    places = columns.gather(1, items.flatten(1).clamp(min=0)).view_as(items).long()
    places = places.where(items >= 0, count)
    fading = 3 / (3 + torch.arange(COMPANIONS, device=items.device))
    views = [(places[:, -1, 0], 1), (places[:, -1], 1), (places, 1), (places, fading)]
    sums = [
        fading.new_zeros(len(items), count + 1).scatter_add_(
            1, view.flatten(1), (fading.new_ones(()) * weight).expand(view.shape).flatten(1)
        )
        for view, weight in views
    ]
    return (torch.stack(sums, 2)[:, :count] + 1).log()


def of_request(moment: Moment, kinds: Tensor, busy: Tensor, ahead: Tensor) -> Tensor:
    """What is the same for all of a request's candidates: [requests, CONTEXT]."""
    requests, latest = moment.requests, moment.latest(5, repeats=True)
    idle = (moment.user_time[:, None] - latest.time).where(latest.item >= 0, NEVER)
    wanted = one_hot(kinds[requests.relation], KINDS).expand(len(moment), -1)
    past = moment.past
    had = past.user[past.relation == requests.relation].bincount(minlength=len(moment))
    sizes = torch.stack([requests.history_lengths, had], 1).log1p() / 2 - 1
    last_kind = kinds[latest.relation[:, -1]]
    flags = torch.stack([ahead, idle[:, -1] == 0, last_kind == 0, last_kind == 1], 1)
    return torch.cat([_span(idle[:, [0, -1]]), sizes, flags, wanted, busy], 1)


def _span(waits: Tensor) -> Tensor:
    """Waits from a second to years, as numbers from about -3 to 2."""
    return ((waits.clamp(max=NEVER) / SECOND + 1).log() - 11) / 4
