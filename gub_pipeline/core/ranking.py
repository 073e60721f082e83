"""The one way from a model's scores to an order of items, for evaluation and for serving."""

import torch
from torch import Tensor

from gub_pipeline.core.metrics import MISS, Ranks
from gub_pipeline.core.model import Model
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.split import Holdout
from gub_pipeline.core.trends import trending
from gub_pipeline.errors import UserError

BARRED = -torch.inf


class NotFiniteError(UserError):
    """A model's loss or scores hold NaN or infinity."""


@torch.no_grad()
def allowed_scores(model: Model, requests: Requests) -> tuple[Tensor, Tensor]:
    """Scores, BARRED where the rules forbid an item, and which requests the model served."""
    graph, history = requests.graph, requests.history
    served = model.serves(requests) & (requests.history_lengths > 0)
    shape = (len(requests), len(graph.ids.item))
    scores = model.score(requests) if served.any() else torch.zeros(shape, device=graph.device)
    if not scores.sum().isfinite():
        raise NotFiniteError("The model gave scores that are not finite.")
    scores += torch.where(model.scorable(graph) & graph.catalogue, 0, BARRED)
    if not served.all():
        others = Requests(graph, requests.users[~served], requests.at[~served], requests.relation)
        scores[~served] = trending(others) + torch.where(graph.catalogue, 0, BARRED)
    barring = model.rules.barring(graph, history, requests.relation)
    scores[history.user[barring], history.item[barring]] = BARRED
    return scores, served


def top(scores: Tensor, count: int) -> Tensor:
    """The columns of each row's highest scores. In a long row, whole groups are ruled out first."""
    width = scores.shape[1]
    depth = int((width / count) ** 0.5)
    if depth < 4:
        return scores.topk(count, sorted=False).indices
    groups = width // depth
    peaks = scores[:, : groups * depth].unflatten(1, (depth, groups)).amax(1)
    offsets = torch.arange(depth, device=scores.device) * groups
    columns = (peaks.topk(count, sorted=False).indices[:, None] + offsets[:, None]).flatten(1)
    rest = torch.arange(groups * depth, width, device=scores.device).expand(len(scores), -1)
    columns = torch.cat([columns, rest], 1)
    return columns.gather(1, scores.gather(1, columns).topk(count, sorted=False).indices)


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
        for answer in range(truth.shape[1]):
            full[part, answer] = torch.ge(scores, own[:, answer, None], out=at_least).sum(1)
        for ranks in (full, sampled):
            ranks[part].masked_fill_(own == BARRED, MISS)
    return Ranks(full * (truth >= 0), sampled * (truth >= 0)).to("cpu")
