import pytest
import torch

from gub_pipeline.core.graph import DAY, SECOND
from gub_pipeline.core.trends import decayed_counts
from tests.graphs import community_rows, graph_of


def test_counts_halve_and_take_only_events_before_each_time(device):
    graph = graph_of([("a", "buy", "x", 0), ("b", "buy", "x", 10), ("a", "view", "y", 20)])
    at = torch.tensor([30, 10, 0, 20, 10], device=device) * SECOND
    counts = decayed_counts(graph.to(device), at, 10 * SECOND)
    assert counts[1:].tolist() == [[0.5, 0], [0, 0], [0.75, 0], [0.5, 0]]
    assert counts[0].tolist() == pytest.approx([0.75 * 2**-0.1, 2**-0.1])  # as at the log's end


def test_counts_do_not_depend_on_what_was_asked_before():
    rows, days = community_rows(), [[3, 9], [9, 20], [21], [5], [130], [131, 132]]
    graph = graph_of(rows)
    for at in (torch.tensor(each) * DAY for each in days):
        expected = decayed_counts(graph_of(rows), at, DAY)
        torch.testing.assert_close(decayed_counts(graph, at, DAY), expected)
