"""The report's plots, each as an SVG document."""

import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from math import ceil

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gub_pipeline.core.metrics import CUTOFFS
from gub_pipeline.core.models import SIMPLE_RULES
from gub_pipeline.study.figures import HEADLINE, OURS, Json
from gub_pipeline.study.report.formats import printable
from gub_pipeline.study.report.tables import GROUP_WORDS, SCOPE_WORDS, SWEEP_WORDS

STYLE = {
    "text.parse_math": False,  # a behaviour may be called $5 to $10
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "gub",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
}
WIDTH = 10  # inches
BLUE, PALE, GREY = "#1f6fb2", "#9ec1df", "#b8b8b8"
MOST_LINES, MOST_LETTERS, CURVE_COLUMNS = 6, 32, 4


def plots_of(results: Json) -> dict[str, str]:
    """Each plot that these results allow, by name."""
    plots: dict[str, Callable[[Json], Figure]] = {"overview": _overview, "groups": _groups}
    if _families(results):
        plots["curves"] = _curves
    if results.get("sweeps"):
        plots["sweeps"] = _sweeps
    if results.get("ablation"):
        plots |= {"ablation": _ablation, "ablation-by-k": _ablation_by_k}
    if "coverage" in results["models"][results["best"]]:
        plots["coverage"] = _coverage
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return {name: _svg(draw(results), results["synthetic"]) for name, draw in plots.items()}


def _overview(results: Json) -> Figure:
    return _bars({name: results["models"][name] for name in results["by_validation"]})


def _ablation(results: Json) -> Figure:
    return _bars({row["label"]: row for row in results["ablation"]})


def _bars(rows: Mapping[str, Json]) -> Figure:
    figure, panels = _figure(2, 0.9 + 0.24 * len(rows))
    for axes, scope in zip(panels, ("full", "sampled"), strict=True):
        values = [own[scope][HEADLINE] for own in rows.values()]
        spreads = [own[scope][f"{HEADLINE}_ci95"] for own in rows.values()]
        _named_bars(axes, list(rows), values, xerr=spreads, error_kw={"linewidth": 1})
        axes.set_title(f"NDCG@10 {SCOPE_WORDS[scope]}")
    return figure


def _coverage(results: Json) -> Figure:
    shares = {name: results["models"][name]["coverage"] for name in results["by_validation"]}
    figure, (axes,) = _figure(1, 0.9 + 0.2 * len(shares))
    _named_bars(axes, list(shares), list(shares.values()))
    axes.set_title("Share of the catalogue that is in someone's top 10")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _ablation_by_k(results: Json) -> Figure:
    """The paper's figure: each behaviour alone, all together, and diag-style for reference."""
    whole, *others = results["ablation"]
    alone = [row for row in others if len(row["behaviors"]) == 1]
    alone.sort(key=lambda row: -row["sampled"][HEADLINE])
    rows = {row["label"]: row for row in (whole, *alone[:MOST_LINES])}
    rows |= {name: own for name, own in results["models"].items() if name == "diag-style"}
    figure, panels = _figure(2, 3)
    for axes, metric in zip(panels, ("hr", "ndcg"), strict=True):
        for name, own in rows.items():
            values = [own["sampled"][f"{metric}_at_{k}"] for k in CUTOFFS]
            axes.plot(CUTOFFS, values, "o--" if name == "diag-style" else "o-", label=_short(name))
        axes.set(title=f"{metric.upper()}@k {SCOPE_WORDS['sampled']}", xlabel="k", xticks=CUTOFFS)
    return _with_legend(figure)


def _sweeps(results: Json) -> Figure:
    figure, panels = _figure(len(results["sweeps"]), 3)
    for axes, (key, points) in zip(panels, results["sweeps"].items(), strict=True):
        (other,), places = set(SWEEP_WORDS) - {key}, [f"{point[key]:g}" for point in points]
        axes.plot(places, [point["validation"] for point in points], "o-", label="validation")
        axes.plot(places, [point["full"][HEADLINE] for point in points], "o--", label="test")
        axes.set_title(f"NDCG@10 at {SWEEP_WORDS[other]} {points[0][other]:g}")
        axes.set_xlabel(SWEEP_WORDS[key])
    return _with_legend(figure)


def _groups(results: Json) -> Figure:
    order = results["by_validation"]
    names = [name for name in order if name in (*order[: MOST_LINES - 1], "gub")]
    figure, panels = _figure(2, 3)
    for axes, (kind, words) in zip(panels, GROUP_WORDS.items(), strict=True):
        for name in names:
            own = results["models"][name][kind]
            axes.plot(list(own), list(own.values()), "o-", label=name)
        axes.set(title=f"NDCG@10 by {kind}", xlabel=words, ylim=(0, None))
    return _with_legend(figure)


def _curves(results: Json) -> Figure:
    families = _families(results)
    figure, panels = _figure(len(families), 2.2, min(len(families), CURVE_COLUMNS))
    for axes, members in zip(panels, families.values(), strict=True):
        of_loss = axes.twinx()
        of_loss.set_yticks([])
        for (name, epochs), colour in zip(members.items(), (BLUE, "C1"), strict=False):
            draw = partial(Axes.plot, color=colour)
            numbers = [epoch["number"] for epoch in epochs]
            draw(axes, numbers, [epoch["validation"] for epoch in epochs], ".-", label=name)
            draw(of_loss, numbers, [epoch["loss"] for epoch in epochs], ":", alpha=0.6)
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)
    return figure


def _families(results: Json) -> dict[str, dict[str, list[Json]]]:
    """Each model's longest validated phase, with a "+" variant beside its plain form."""
    families: dict[str, dict[str, list[Json]]] = {}
    for name, own in results["models"].items():
        phases = [[e for e in own["curves"] if e["phase"] == each] for each in own["validation"]]
        if len(epochs := max(phases, key=len, default=[])) > 1:
            families.setdefault(name.rstrip("+"), {})[name] = epochs
    return families


def _figure(panels: int, height: float, columns: int = 0) -> tuple[Figure, list[Axes]]:
    rows = ceil(panels / (columns := columns or panels))
    figure = Figure((WIDTH, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(panels)]


def _named_bars(axes: Axes, names: list[str], values: list[float], **more: object) -> None:
    colours = [BLUE if n in (*OURS, "all") else GREY if n in SIMPLE_RULES else PALE for n in names]
    axes.barh(range(len(names)), values, color=colours, **more)  # type: ignore[arg-type]
    axes.set_yticks(range(len(names)), [_short(name) for name in names])
    axes.set(xlim=(0, None), ylim=(len(names) - 0.4, -0.6))


def _with_legend(figure: Figure) -> Figure:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _short(name: str) -> str:
    return printable(name if len(name) <= MOST_LETTERS else name[: MOST_LETTERS - 1] + "…")


def _svg(figure: Figure, synthetic: bool) -> str:
    if synthetic:
        figure.suptitle("synthetic data", x=0, ha="left", color="#8a5a00", size=8)
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()
