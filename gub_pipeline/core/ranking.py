"""The one way from a model's scores to an order of items, for evaluation and for serving."""

import torch
from torch import Tensor

from gub_pipeline.core.metrics import MISS, Ranks
from gub_pipeline.core.model import Model
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.search import Space
from gub_pipeline.core.split import Holdout
from gub_pipeline.core.trends import trending
from gub_pipeline.errors import UserError

BARRED = -torch.inf


class NotFiniteError(UserError):
    """A model's loss or scores hold NaN or infinity."""


@torch.no_grad()
def allowed_scores(model: Model, requests: Requests) -> tuple[Tensor, Tensor]:
    """Scores, BARRED where the rules forbid an item, and which requests the model served."""
    graph, served = requests.graph, _served(model, requests)
    shape = (len(requests), len(graph.ids.item))
    scores = model.score(requests) if served.any() else torch.zeros(shape, device=graph.device)
    _require_finite(scores)
    if not (present := model.scorable(graph) & graph.catalogue).all():
        scores += torch.where(present, 0, BARRED)
    if not served.all():
        others = Requests(graph, requests.users[~served], requests.at[~served], requests.relation)
        scores[~served] = trending(others) + torch.where(graph.catalogue, 0, BARRED)
    barred = requests.barred(model.rules)
    scores[barred.rows, barred.columns] = BARRED
    return scores, served


@torch.no_grad()
def allowed_shortlist(
    model: Model, requests: Requests, count: int, space: Space | None
) -> tuple[Tensor, Tensor] | None:
    """The top of `allowed_scores`, as items and scores. It is BARRED for a request not served."""
    served = _served(model, requests)
    if not served.any() or (found := model.shortlist(requests, count, space)) is None:
        return None
    items, scores = found
    _require_finite(scores)
    return items.clamp(min=0), scores.masked_fill((items < 0) | ~served[:, None], BARRED)


def rank_holdout(model: Model, holdout: Holdout) -> Ranks:
    """Rank each held-out item. Ties in score count against it."""
    truth = holdout.truth
    full, sampled = torch.zeros_like(truth), torch.zeros_like(truth)
    for part, block in holdout.requests.blocks():
        scores, _ = allowed_scores(model, block)
        own = scores.gather(1, truth[part].clamp(min=0))
        negatives = holdout.negatives[part]
        rivals = scores.gather(1, negatives.clamp(min=0)).masked_fill_(negatives < 0, BARRED)
        sampled[part] = (rivals[:, None] >= own[:, :, None]).sum(2) + 1
        at_least = torch.empty_like(scores)  # counted as floats, which is several times faster
        for answer in range(int((truth[part] >= 0).sum(1).max())):
            full[part, answer] = torch.ge(scores, own[:, answer, None], out=at_least).sum(1)
        for ranks in (full, sampled):
            ranks[part].masked_fill_(own == BARRED, MISS)
    return Ranks(full * (truth >= 0), sampled * (truth >= 0)).to("cpu")


def _served(model: Model, requests: Requests) -> Tensor:
    return model.serves(requests) & (requests.history_lengths > 0)


def _require_finite(scores: Tensor) -> None:
    if not scores.sum().isfinite():
        raise NotFiniteError("The model gave scores that are not finite.")
