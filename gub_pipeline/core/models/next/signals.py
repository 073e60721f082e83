"""The numbers that the blend sees. None depends on an id or on how many behaviours there are."""

import torch
from torch import Tensor
from torch.nn.functional import embedding, one_hot

from gub_pipeline.core.graph import DAY, HOUR, SECOND
from gub_pipeline.core.keys import places_of
from gub_pipeline.core.models.next.kindred import of_alike_users
from gub_pipeline.core.models.next.moment import REMEMBERED, Moment
from gub_pipeline.core.models.next.timeline import COMPANIONS, HALF_LIVES, KINDS, Timeline

# How many columns each signal has, in order.
WIDTHS = {
    "network": 5,
    "trending": 24,
    "age": 7,
    "own history": 20,
    "goes with": 4,
    "alike users": 8,
}
CONTEXT = 22
AHEAD = 4  # the context's column for Moment.ahead; those before it and the next describe the user
FLAGS = slice(AHEAD, AHEAD + 4 + KINDS)  # the context's columns that are 0 or 1
OWN_HALF_LIVES = (HOUR, 2 * DAY, 30 * DAY)
LEADS = 4  # how many of a user's latest items bring their companions
NEVER = 10 * 365 * DAY


def columns_of(signal: str) -> slice:
    names = list(WIDTHS)
    start = sum(WIDTHS[name] for name in names[: names.index(signal)])
    return slice(start, start + WIDTHS[signal])


def of_network(scores: Tensor, vectors: Tensor, offered: Tensor) -> Tensor:
    """The network's opinion of each candidate, and how much it has to go on."""
    chances = scores - scores.masked_fill(~offered, -1e4).logsumexp(1, keepdim=True)
    lengths = vectors.norm(dim=2)
    columns = [(chances.clamp(-20, 0) + 7) / 2, (chances + 5).sigmoid() * 2, lengths.log1p()]
    return torch.stack([*columns, lengths.sign(), torch.ones_like(scores)], 2)


def of_log(moment: Moment, items: Tensor, network: Tensor) -> tuple[Tensor, Tensor]:
    """All the signals, [requests, candidates, width], and the context, [requests, CONTEXT]."""
    last = moment.timeline.latest(items, moment.log_time)
    shares, states, busy = _of_items(moment, items, last)
    own, companions = _of_user(moment, items), _of_companions(moment, items)
    alike = of_alike_users(moment, items, last)
    context = torch.cat([_of_request(moment), busy, _of_habits(moment)], 1)
    return torch.cat([network, shares, states, own, companions, alike], 2), context


def _of_items(moment: Moment, items: Tensor, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The candidates' shares of recent events, their counts and ages, and how busy the log is."""
    timeline, graph = moment.timeline, moment.requests.graph
    if moment.at_end:

        def of_all() -> Tensor:
            every = torch.arange(len(graph.ids.item), device=graph.device)[None]
            return _states(timeline, every, timeline.ends[None], moment.log_time[:1])[0]

        states = embedding(items, graph.memo(("states", timeline), of_all))
    else:
        states = _states(timeline, items, last, moment.log_time)
    recent = states[:, :, : len(HALF_LIVES)].contiguous()
    totals = recent.sum(1, keepdim=True) + 1e-3
    shares = ((recent / totals + 1e-4).log() + 6) / 2
    return shares, states[:, :, len(HALF_LIVES) :], totals[:, 0].log() / 3


def _states(timeline: Timeline, items: Tensor, rows: Tensor, at: Tensor) -> Tensor:
    """Each item's counts by half-life as they are, then the logs of all counts, then its ages."""
    counts, exists = timeline.counts(rows, at), (rows >= 0)[:, :, None]
    ends = torch.stack([rows, timeline.starts[items].minimum(rows)], 2)  # last and first event
    ends = timeline.positions(ends)
    waits = (at[:, None, None] - timeline.log.time.take(ends)).where(exists, NEVER)
    since = timeline.before(at)[:, None, None] - ends
    since = (since.where(exists, 10**6).log() - 6) / 3
    last_kind = timeline.kinds[timeline.log.relation.take(ends[:, :, :1])]
    flags = torch.cat([exists, exists & (last_kind == 0), exists & (last_kind == 1)], 2)
    columns = [counts[:, :, : len(HALF_LIVES)], (counts + 1).log() / 2, _span(waits), since, flags]
    return torch.cat(columns, 2)


def _of_user(moment: Moment, items: Tensor) -> Tensor:
    """What the user did with each candidate, how lately, and on how many days."""
    graph, count = moment.requests.graph, items.shape[1]
    keys = items + len(graph.ids.item) * torch.arange(len(items), device=items.device)[:, None]
    found = places_of(graph.pairs(moment.past), keys.flatten())
    hits = (found < keys.numel()).nonzero()[:, 0]
    cells, order = found[hits].sort(stable=True)
    past, steps = moment.past[hits[order]], moment.steps[hits[order]]
    waits = moment.user_time[past.user] - past.time
    faded = 1 / (1 + waits[:, None] / waits.new_tensor(OWN_HALF_LIVES))
    by_kind = (one_hot(moment.kinds[past.relation], KINDS)[:, :, None] * faded[:, None]).flatten(1)
    by_step = 1 / (1 + steps[:, None] / steps.new_tensor([1, 20]))
    days, now = torch.stack([cells, waits // DAY], 1), (waits == 0)[:, None]
    new_day = (days.diff(dim=0, prepend=days[:1] - 1) != 0).any(1, keepdim=True)
    votes = torch.cat([by_kind * ~now, by_step, new_day * faded[:, 1:], now], 1)
    sums = votes.new_zeros(len(moment) * count, votes.shape[1]).index_add_(0, cells, votes)
    nearness = _span(waits.new_tensor(NEVER)) - _span(waits)
    newest, oldest = (
        sums.new_zeros(len(sums)).scatter_reduce_(0, cells, nearness, end, include_self=False)
        for end in ("amax", "amin")
    )
    extremes = torch.stack([newest, oldest, newest.sign()], 1)
    return torch.cat([(4 * sums + 1).log(), extremes], 1).unflatten(0, (-1, count))


def _of_companions(moment: Moment, candidates: Tensor) -> Tensor:
    """How often users had each candidate right after, or near, this user's latest items."""
    items = moment.timeline.companions(moment.triples.item[:, -LEADS:], moment.log_time)
    found, count = places_of(items.flatten(1), candidates.int()).view_as(items), candidates.shape[1]
    fading = 3 / (3 + torch.arange(COMPANIONS, device=items.device))
    even = torch.ones_like(fading)
    views = [(found[:, -1, 0], even), (found[:, -1], even), (found, even), (found, fading)]
    sums = fading.new_zeros(len(views), len(items), count + 1)
    for total, (view, weights) in zip(sums, views, strict=True):
        total.scatter_add_(1, view.flatten(1), weights.expand(view.shape).flatten(1))
    return (sums + 1).log().permute(1, 2, 0)[:, :count]


def _of_request(moment: Moment) -> Tensor:
    """What is wanted, how much the user has done, and how long they have been away."""
    requests, past, latest = moment.requests, moment.past, moment.events
    idle = (moment.user_time[:, None] - latest.time[:, -5::4]).where(
        latest.item[:, -5::4] >= 0, NEVER
    )
    wanted = one_hot(moment.kinds[requests.relation], KINDS).expand(len(moment), -1)
    had = past.user[past.relation == requests.relation].bincount(minlength=len(moment))
    sizes = torch.stack([requests.history_lengths.clamp(max=REMEMBERED), had], 1).log1p() / 2 - 1
    last_kind, present = moment.kinds[latest.relation[:, -1]], latest.time[:, -1] + 1 >= requests.at
    flags = torch.stack([moment.ahead, present, last_kind == 0, last_kind == 1], 1)
    return torch.cat([_span(idle), sizes, flags, wanted], 1)


def _of_habits(moment: Moment) -> Tensor:
    """How old and how popular the user's items tend to be, and how often they had met them."""
    timeline, (own, then) = moment.timeline, moment.arrivals
    real, met, first = own.item >= 0, then >= 0, timeline.starts[own.item]
    ages = (own.time - timeline.times(first * met)) * met
    traits = torch.stack(
        [_span(ages), ages > 7 * DAY, ((then - first + 1) * met).log1p() / 2 - 1], 2
    )
    usual = (traits * real[:, :, None]).sum(1) / (real.sum(1, keepdim=True) + 1)
    wanted = own.relation == moment.requests.relation
    earlier = (own.item[:, :, None] == own.item[:, None]) & (
        own.time[:, :, None] > own.time[:, None]
    )
    again = (earlier.any(2) & wanted).sum(1) / (wanted.sum(1) + 1)
    return torch.cat([usual, again[:, None]], 1)


def _span(waits: Tensor) -> Tensor:
    """Waits from a second to years, as numbers from about -3 to 2."""
    return ((waits.clamp(max=NEVER) / SECOND + 1).log() - 11) / 4
