"""The report as one HTML file that fetches nothing and runs nothing."""

from base64 import b64encode
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from gub_pipeline.study.figures import Json
from gub_pipeline.study.report.findings import findings
from gub_pipeline.study.report.formats import FORMATS
from gub_pipeline.study.report.plots import plots_of
from gub_pipeline.study.report.tables import tables_of
from gub_pipeline.study.trial import COVERAGE_USERS


def render(results: Json) -> str:
    """A study's results give the whole report, and a run's the short form."""
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    jinja.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    template = jinja.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        results=results,
        study="ablation" in results,
        seeds=max(own["seeds"] for own in results["models"].values()),
        findings=findings(results),
        tables=tables_of(results),
        plots=plots_of(results),
        formats=FORMATS,
        coverage_users=COVERAGE_USERS,
    )
