"""The order of the items that are not candidates. Long lists and filtered ones reach them."""

from torch import Tensor

from gub_pipeline.core.graph import DAY
from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.trends import decayed_counts

TRUST = 0.5  # in the network's score, beside the log of the trend
HALF_LIFE = 14 * DAY
QUIET = 1e-3  # a trend below this is as good as none


def log_trend(moment: Moment) -> Tensor:
    """The log of each item's recent events: [requests, items], or one row if all share it."""
    times = moment.log_time[:1] if moment.at_end else moment.log_time
    return (decayed_counts(moment.requests.graph, times, HALF_LIFE) + QUIET).log_()


def merits(network: Tensor, trend: Tensor) -> Tensor:
    """A row's are logs of chances, up to a constant."""
    return trend.add(network, alpha=TRUST)
