"""Who had the asker's items at about the same time, and whether they have had a candidate."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from gub_pipeline.core.graph import HOUR, SECOND, Graph
from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.models.next.timeline import AT_ONCE, POSITION, Timeline

RUN = 16  # events of an item that are read: a candidate's latest, or those around the asker's own
BUCKETS = 4096  # users are told apart by a hash, so that the cost does not grow with their number
CASUAL = 20  # a user with many more triples than this is alike to everyone, and counts for less


class Viewers:
    """For each row of a timeline: its user's bucket, their weight, and the second of the log.

    A repeat has no weight. There is room on both sides, so that any run of rows can be read.
    """

    def __init__(self, graph: Graph, timeline: Timeline) -> None:
        self.origin, self.columns = (
            graph.events.time[0],
            [
                torch.zeros(len(graph) + 2 * RUN, dtype=dtype, device=graph.device)
                for dtype in (torch.int16, torch.float16, torch.float32)
            ],
        )
        buckets = graph.ids.user.hashes.to(graph.device) % BUCKETS
        parts = (column[RUN:-RUN].split(AT_ONCE) for column in self.columns)
        for keys, bucket, weight, second in zip(timeline.keys.split(AT_ONCE), *parts, strict=True):
            events = graph.events[positions := keys & POSITION]
            had = timeline.triples_so_far(positions, events.user.long())
            bucket.copy_(buckets[events.user])
            weight.copy_((events.first * CASUAL / (CASUAL + had)).sqrt())
            second.copy_(self.seconds(events.time))

    def seconds(self, times: Tensor) -> Tensor:
        return ((times - self.origin) // SECOND).float()

    def runs(self, last: Tensor, real: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The RUN rows up to each given one, of which only the last `real` have a weight."""
        starts = (last + 1).flatten()
        bucket, weight, second = (
            column.unfold(0, RUN, 1).index_select(0, starts).view(*last.shape, RUN)
            for column in self.columns
        )
        masks = torch.ones(RUN + 1, RUN, device=last.device).tril(-1).flip(1)
        return bucket.long().flatten(1), embedding(real.clamp(0, RUN), masks).mul_(weight), second


def of_alike_users(moment: Moment, items: Tensor, last: Tensor) -> Tensor:
    """How alike a candidate's latest users are to the asker, and its first: [requests, n, 8].

    `last` holds each candidate's latest row of the timeline.
    """
    timeline, graph = moment.timeline, moment.crowd
    viewers = graph.memo(("viewers", timeline), lambda: Viewers(graph, timeline))
    first, meetings = timeline.starts.take(items), _meetings(moment, viewers)
    bucket, weight, second = viewers.runs(last, last - first + 1)
    alike = meetings.gather(2, bucket.expand(2, -1, -1)).view(2, *weight.shape).mul_(weight)
    back = torch.arange(RUN, 0, -1.0, device=items.device)
    sums = alike @ torch.stack([back.sign(), 1 / back], 1)
    fresh = _closeness(second, viewers.seconds(moment.log_time)[:, None, None])
    founder, share = (column.take(first + RUN) for column in viewers.columns[:2])
    of_founder = meetings.gather(2, founder.long().expand(2, -1, -1)) * (share * (last >= 0))
    columns = torch.cat([*sums.unbind(3), alike.mul_(fresh) @ back.sign(), of_founder])
    return columns.mul_(4).add_(1).log_().permute(1, 2, 0)


def _meetings(moment: Moment, viewers: Viewers) -> Tensor:
    """How often each bucket met the asker on an item, and how closely: [2, requests, BUCKETS]."""
    timeline, (own, then) = moment.timeline, moment.arrivals
    items = own.item.clamp(min=0)
    first, latest = timeline.starts.take(items), timeline.latest(items, moment.log_time)
    last = (then.maximum(first - 1) + RUN // 2).minimum(latest)
    bucket, weight, second = viewers.runs(last, (last - first + 1) * (own.item >= 0))
    moments = viewers.seconds(own.time)[:, :, None]
    met = weight.sign_().mul_(second != moments)  # in the same second is the asker's own event
    votes = torch.stack([met, met * _closeness(second, moments)]).flatten(2)
    return votes.new_zeros(2, len(moment), BUCKETS).scatter_add_(2, bucket.expand(2, -1, -1), votes)


def _closeness(seconds: Tensor, others: Tensor) -> Tensor:
    return (seconds - others).abs_().mul_(SECOND / HOUR).add_(1).reciprocal_()
