"""A home written in each released format still opens, and scores as it did when it was written.

Never regenerate these folders. A new format gets a new one.
"""

import json
from pathlib import Path

import pytest

import gub_pipeline


@pytest.mark.parametrize(
    "home", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name
)
def test_a_stored_home_gives_the_same_scores(home):
    for model, expected in json.loads((home / "scores.json").read_text()).items():
        found = gub_pipeline.load(home, model).recommend("u1", 100)
        assert {each.item: each.score for each in found} == pytest.approx(expected, abs=1e-3)
