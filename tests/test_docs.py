"""The manual says what the product does: its commands and examples are run."""

import re
import runpy
import shlex
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest

from gub_pipeline.commands import servers
from gub_pipeline.configuration import load_settings
from gub_pipeline.study import tuning
from tests.sites import SETTINGS, Site

CHECKOUT = Path(__file__).parents[1]
DOCS = CHECKOUT / "docs"
PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
QUICK_STUDY = '[study]\nmodels = ["gub"]\nseeds = 1\ndims = []\nmargins = []\n'


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def having(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def reader(tmp_path_factory, empty_stores):
    """The folder of someone who has made a first run, and goes on through the manual."""
    site = Site(tmp_path_factory.mktemp("reader"), empty_stores)
    (site.folder / "gub.toml").write_text(SETTINGS + QUICK_STUDY)
    site.gub("run")
    return site


def test_the_settings_page_is_current():
    assert (DOCS / "settings.md").read_text() == runpy.run_path(DOCS / "make_settings.py")["page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@having("sh")
def test_the_commands_run(page, reader, monkeypatch):
    """Servers go as far as starting to listen, and other tests take them on from there.

    Installs and benchmarks are too slow to run, so their targets and options must only exist.
    """
    monkeypatch.setattr(tuning, "MAX_TRIALS", 1)
    monkeypatch.setattr("gub_pipeline.serving.server.run_server", lambda settings: None)
    monkeypatch.setattr("gub_pipeline.stages.cluster.join_jobs", lambda home: None)
    monkeypatch.setattr(servers, "_become", lambda *command, **options: None)
    monkeypatch.setattr("os.environ", dict(servers.os.environ))
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "gub":
            reader.gub(*words)
        elif program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=CHECKOUT, check=True)
        elif program == "python":
            script = words[1].replace(".", "/") + ".py" if words[0] == "-m" else words[0]
            source = (CHECKOUT / script).read_text()
            assert [w for w in words if w.startswith("--") and f'"{w}"' not in source] == []
        else:
            assert program in ("source", "pip")


@having("python")
def test_the_python_examples_run(page, reader, capsys):
    with chdir(reader.folder):
        for example in blocks(page, "python"):
            exec(example, names := {})
            if "defs" in names:
                assert names["defs"].resolve_assets_def("metrics")
            if "print(" in example:
                assert "source='gub'" in capsys.readouterr().out


@having("toml")
def test_the_settings_examples_are_valid(page, tmp_path):
    with chdir(tmp_path):
        defaults = load_settings()
        for example in blocks(page, "toml"):
            Path("gub.toml").write_text(example)
            assert load_settings() != defaults
