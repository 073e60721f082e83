import pytest
import torch

from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from tests.graphs import community_rows, graph_of


@pytest.fixture(scope="session")
def device():
    """The core's tests run on a GPU wherever there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture(scope="session")
def community():
    return make_split(graph_of(community_rows()), Rules("buy"))
