"""Approximate search in a large catalogue, used only once it is shown to find the exact lists."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from gub_pipeline.core.metrics import interval
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.ranking import BARRED
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.search import Space, first_allowed

EXACT = "exact"
MIN_RECALL = 0.98  # of the exact top K, at the lower end of its 95% interval
K, PROBED_USERS = 10, 1000
# Tried in turn: the share of the clusters that is read, and how many times the wanted number of
# items is then scored exactly.
EFFORTS = ((1 / 64, 2), (1 / 32, 3), (1 / 16, 4), (1 / 8, 6), (1 / 4, 8), (1 / 2, 12), (1, 16))
SLACK = 24  # items fetched beyond those wanted, since some may be barred


class Index(Space):
    """FAISS clusters the items, scans the best clusters' 4-bit codes, and rescores the best."""

    def __init__(self, space: Space) -> None:
        import faiss  # slow to import, and only for large catalogues

        self.rows = space.present.nonzero()[:, 0]
        # A code stands for two numbers, and FAISS reads codes two at a time.
        keys = pad(space.keys[self.rows], (0, -space.keys.shape[1] % 4)).numpy()
        (count, dim), dot = keys.shape, faiss.METRIC_INNER_PRODUCT
        self.centres = faiss.IndexFlatL2(dim)
        self.codes = faiss.IndexIVFPQFastScan(
            self.centres, dim, math.isqrt(count), dim // 2, 4, dot
        )
        self.codes.cp.spherical, self.codes.cp.max_points_per_centroid = False, 64
        self.index = faiss.IndexRefineFlat(self.codes)
        self.index.train(keys)
        self.index.add(keys)
        self.centres.metric_type = dot  # clusters are made by distance, and chosen by score

    def strive(self, share: float, rescored: int) -> None:
        self.codes.nprobe, self.index.k_factor = math.ceil(share * self.codes.nlist), rescored

    def nearest(self, points: Tensor, count: int, barred: Pairs) -> Tensor:
        """A request's depth depends on it alone, so that its list is the same in any company."""
        points = pad(pad(points, (0, 1), value=1), (0, self.index.d - points.shape[1] - 1))
        depths = 2 ** (barred.counts / SLACK).clamp(min=1).log2().ceil().long() * SLACK + count
        items = self.rows.new_empty(len(points), count)
        for depth in depths.unique().tolist():
            own = (depths == depth).nonzero()[:, 0]
            found = torch.from_numpy(self.index.search(points[own].numpy(), depth)[1])
            items[own] = first_allowed(
                self.rows[found].where(found >= 0, -1), count, barred.select(own)
            )
        return items


def use_index(recommender: Recommender, above_items: int) -> str:
    """Give a recommender an index if it should have one. Returns how it now searches."""
    graph = recommender.graph
    if len(graph.ids.item) <= above_items or graph.device.type != "cpu":
        return EXACT
    if (space := recommender.space) is None or int(space.present.sum()) <= above_items:
        return EXACT
    users = graph.active_users.nonzero()[:, 0]
    lots = torch.randperm(len(users), generator=torch.Generator().manual_seed(0))
    probes = recommender.latest(users[lots[:PROBED_USERS]])

    def lists() -> Tensor:
        parts = (each for _, each in recommender.top(probes, K))
        return torch.cat([each.items.where(each.scores > BARRED, -1) for each in parts])

    exact = lists()
    recommender.space = index = Index(space)
    for effort in EFFORTS:
        index.strive(*effort)
        recall, spread = interval((exact[:, :, None] == lists()[:, None]).any(2).double().mean(1))
        if recall - spread >= MIN_RECALL:
            return f"approximate, with {recall:.3f} of the exact top {K}"
    recommender.space = space
    return EXACT
