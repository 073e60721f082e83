"""Keeps tests apart from the developer's own settings. Must import on a host with only torch."""

import os

import pytest

for name in list(os.environ):
    if name.startswith(("GUB_", "MLFLOW_TRACKING", "DAGSTER_")):
        del os.environ[name]
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=2, help="how many runs the crash test kills")


@pytest.fixture(scope="session")
def empty_stores(tmp_path_factory):
    """MLflow's and Dagster's databases take seconds to create, so homes start from copies."""
    from tests.sites import create_stores

    return create_stores(tmp_path_factory.mktemp("stores"))


@pytest.fixture
def site(tmp_path, empty_stores, monkeypatch):
    """A working folder with a small log in logs/, quick settings, and no run yet."""
    from tests.sites import Site

    monkeypatch.chdir(tmp_path)
    return Site(tmp_path, empty_stores)


@pytest.fixture(scope="session")
def published(tmp_path_factory, empty_stores):
    """A site after one `gub run`, shared by the tests that only read it."""
    from tests.sites import Site

    shared = Site(tmp_path_factory.mktemp("published"), empty_stores)
    shared.output = shared.gub("run").out
    return shared
