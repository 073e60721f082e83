"""The manual says what the product does."""

import re
import runpy
import shlex
from contextlib import chdir
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
DOCS = CHECKOUT / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_settings_page_is_current():
    assert (DOCS / "settings.md").read_text() == runpy.run_path(DOCS / "make_settings.py")["page"]()


@pytest.mark.parametrize("page", [*CHECKOUT.glob("*.md"), *DOCS.glob("*.md")], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_serving_examples_run(published, capsys):
    for line in "".join(blocks("serving.md", "sh")).splitlines():
        published.gub(*shlex.split(line)[1:])
    assert (published.folder / "lists.csv").exists()
    with chdir(published.folder):
        for example in blocks("serving.md", "python"):
            exec(example, {})
    assert "Recommendation(item='i1-" in capsys.readouterr().out


def test_the_assets_merge_into_another_project(site):
    exec(*blocks("operating.md", "python"), names := {})
    assert names["defs"].resolve_assets_def("metrics")
