"""Why an item scored as it did: take one thing away, and see how far its chance falls."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gub_pipeline.core.model import Reason
from gub_pipeline.core.models.next import outsiders, signals
from gub_pipeline.core.models.next.blend import NOT_OFFERED, Slates
from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.requests import Requests

if TYPE_CHECKING:
    from gub_pipeline.core.models.next.model import Next

EVENTS = 3  # the most past events that are named for an item
NEGLIGIBLE = 1e-3


def explain(model: "Next", request: Requests, items: Tensor) -> list[list[Reason]]:
    """A weight is the fall in the log of the item's chance, among the same candidates."""
    moment = model.moment(request)
    slate, trend = model.searched(moment, model.space(request.graph)), outsiders.log_trend(moment)
    opinions = {"network": model.heads(moment) @ model.vectors(request.graph).T, "trending": trend}
    triples, falls = _by_events(model, moment, slate, trend, items)
    best, kinds = falls.T.topk(min(EVENTS, len(triples))), len(model.ids.relation)
    by_signal = _by_signals(model, slate, opinions, items).T.tolist()
    reasons = []
    for weights, keys, of_signals in zip(
        best.values.tolist(), triples[best.indices].tolist(), by_signal, strict=True
    ):
        found = [Reason(*pair) for pair in zip(signals.WIDTHS, of_signals, strict=True)]
        found += [Reason("event", w, *divmod(k, kinds)) for w, k in zip(weights, keys, strict=True)]
        found.sort(key=lambda reason: -reason.weight)
        reasons.append([reason for reason in found if reason.weight > NEGLIGIBLE])
    return reasons


def _chances(model: "Next", slates: Slates, network: Tensor, trend: Tensor) -> Tensor:
    """The blend's verdict on its candidates, and the network's and the trend's on the rest."""
    if not model.blend.fitted:
        return network.log_softmax(1)
    rest = outsiders.merits(network, trend).scatter_(1, slates.items, NOT_OFFERED).log_softmax(1)
    return rest.scatter_(1, slates.items, model.blend(slates))


def _by_events(
    model: "Next", moment: Moment, slate: Slates, trend: Tensor, items: Tensor
) -> tuple[Tensor, Tensor]:
    """The user's triples that can matter, and the falls without each one: [triples, items]."""
    request, past, kinds = moment.requests, moment.past, len(model.ids.relation)
    latest = (moment.events if model.rules.repeats else moment.triples).item
    keys = past.item * kinds + past.relation
    triples = keys[torch.isin(past.item, torch.cat([latest[0], items]))].unique()
    variant, rows = (torch.cat([triples.new_tensor([-1]), triples])[:, None] != keys).nonzero().T
    nobody, at = triples.new_full((len(triples) + 1,), -1), request.at.repeat(len(triples) + 1)
    sent = replace(past[rows], user=variant)
    chances = []
    for _, block in Requests(request.graph, nobody, at, request.relation, sent).blocks():
        same = slate.items.expand(len(block), -1), slate.offered.expand(len(block), -1)
        heads = model.heads(variants := model.moment(block))
        slates, network = model.slates(variants, heads, same), heads @ model.vectors(block.graph).T
        chances.append(_chances(model, slates, network, trend)[:, items])
    whole, without = torch.cat(chances).split([1, len(triples)])
    return triples, whole - without


def _by_signals(model: "Next", slate: Slates, opinions: dict[str, Tensor], items: Tensor) -> Tensor:
    """The falls when a signal is the same for every item: [signals, items]."""
    whole, falls = _chances(model, slate, *opinions.values())[0, items], []
    for signal in signals.WIDTHS:
        levelled, columns = slate.signals.clone(), signals.columns_of(signal)
        levelled[:, :, columns] = levelled[:, :, columns].mean(1, keepdim=True)
        rest = (scores * (name != signal) for name, scores in opinions.items())
        falls.append(whole - _chances(model, replace(slate, signals=levelled), *rest)[0, items])
    return torch.stack(falls)
