"""The report's tables, from the results alone."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gub_pipeline.core.metrics import METRICS, SCOPES
from gub_pipeline.study.figures import HEADLINE, Json
from gub_pipeline.study.report.formats import Cell, Number, PValue, Table

SCOPE_WORDS = {"sampled": "among 100 sampled items", "full": "over the whole catalogue"}
GROUP_WORDS = {
    "activity": "the user's number of earlier target items",
    "popularity": "the held-out item's number of target users",
}
SWEEP_WORDS = {"dim": "dimension", "margin": "margin"}
AT_10 = [(scope, metric) for scope in ("full", "sampled") for metric in ("ndcg_at_10", "hr_at_10")]


def label(metric: str) -> str:
    return metric.upper().replace("_AT_", "@")


def tables_of(results: Json) -> dict[str, Table]:
    """Each table by the name of its files."""
    tables = {"overview": _overview(results), "data": _data(results["data"])}
    tables |= {f"comparison-{scope}": _comparison(results, scope) for scope in SCOPES}
    tables |= {f"by-{kind}": _groups(results, kind) for kind in GROUP_WORDS}
    tables |= {f"sweep-{key}": _sweep(key, p) for key, p in results.get("sweeps", {}).items()}
    if rows := results.get("ablation"):
        tables["ablation"] = _ablation(rows)
    if "tuning" in results:
        tables["settings"] = _settings(results)
    if results["synthetic"]:
        for name, table in tables.items():
            header = [f"{table.header[0]} (synthetic data)", *table.header[1:]]
            tables[name] = replace(table, header=header)
    return tables


def _overview(results: Json) -> Table:
    models = {name: results["models"][name] for name in results["by_validation"]}
    best, rows = models[results["best"]], _at_10(models)
    protocols, covered = list(best["validation"]), "coverage" in best
    for row, own in zip(rows, models.values(), strict=True):
        row[1:1] = [Number(own["validation"][each]["full"][HEADLINE]) for each in protocols]
        row.append("" if own is best else PValue(own["p_against_best"]))
        row += [Number(own["coverage"], ".1%")] if covered else []
        row.append(Number(own["seconds"], ",.1f"))
    header = ["model", *(f"validation ({each})" for each in protocols), *_at_10_header()]
    header += [f"p against {results['best']}", *["coverage"] * covered, "training seconds"]
    return Table("The models, best on validation first", header, rows)


def _data(data: Json) -> Table:
    counts = ["events", "triples", "users", "items"]
    *rows, whole = (
        [row["behavior"], *(Number(row[key], ",d") for key in counts)]
        for row in (*data["behaviors"], {**data, "behavior": "the whole log"})
    )
    return Table("The log, by behaviour", ["behaviour", *counts], rows, (whole,))


def _comparison(results: Json, scope: str) -> Table:
    rows = _figures(results["models"], [(scope, metric) for metric in METRICS])
    footer = tuple(row for each in results["improvement"] for row in _improvement(each, scope))
    header = ["model", *map(label, METRICS)]
    return Table(f"The held-out item's rank {SCOPE_WORDS[scope]}", header, rows, footer)


def _improvement(row: Json, scope: str) -> Iterator[list[Cell]]:
    cells = row[scope].values()
    gains = ("" if cell["gain"] is None else Number(cell["gain"], "+.1%") for cell in cells)
    yield [f"Improvement of {row['model']}", *gains]
    yield [f"over the best of {row['over']}", *(cell["baseline"] for cell in cells)]
    yield ["p, paired t-test", *(PValue(cell["p"]) for cell in cells)]


def _groups(results: Json, kind: str) -> Table:
    sizes, models = results["groups"][kind], results["models"]
    rows = [[name, *map(Number, models[name][kind].values())] for name in results["by_validation"]]
    cases: list[Cell] = ["cases", *(Number(size, ",d") for size in sizes.values())]
    return Table(f"NDCG@10 by {GROUP_WORDS[kind]}", ["model", *sizes], rows, (cases,))


def _sweep(key: str, points: list[Json]) -> Table:
    rows, best = _at_10(dict(enumerate(points))), max(point["validation"] for point in points)
    for row, point in zip(rows, points, strict=True):
        merit = Number(point["validation"], best=point["validation"] == best)
        row[:1] = [Number(point["dim"], "d"), Number(point["margin"], "g"), merit]
    header = [*SWEEP_WORDS.values(), "validation", *_at_10_header()]
    return Table(f"gub by {SWEEP_WORDS[key]}", header, rows)


def _ablation(ablation: list[Json]) -> Table:
    columns = [("full", HEADLINE), *(("sampled", metric) for metric in METRICS)]
    rows = _figures({row["label"]: row for row in ablation}, columns)
    for row, own in zip(rows, ablation, strict=True):
        row.insert(2, "" if own is ablation[0] else PValue(own["p"]))
    header = ["behaviours", "full NDCG@10", "p against all"]
    header += [f"sampled {label(metric)}" for metric in METRICS]
    return Table("gub, trained on some of the behaviours", header, rows)


def _settings(results: Json) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            Number(results["tuning"].get(name, {}).get("trials", 0), "d"),
            Number(own["epochs"], ".0f"),
            ", ".join(f"{key}={value}" for key, value in own["settings"].items()),
        ]
        for name, own in results["models"].items()
        if own["settings"]
    ]
    return Table("Each model's settings", ["model", "tuning trials", "epochs", "settings"], rows)


def _at_10(rows: Mapping[str, Json] | Mapping[int, Json]) -> list[list[Cell]]:
    return _figures({str(name): own for name, own in rows.items()}, AT_10)


def _at_10_header() -> list[str]:
    return [f"{scope} {label(metric)}" for scope, metric in AT_10]


def _figures(rows: Mapping[str, Json], columns: list[tuple[str, str]]) -> list[list[Cell]]:
    """Figures with their intervals, and the highest of each column marked."""
    table: list[list[Cell]] = [[name] for name in rows]
    for scope, metric in columns:
        best = max(own[scope][metric] for own in rows.values())
        for row, own in zip(table, rows.values(), strict=True):
            value, spread = own[scope][metric], own[scope][f"{metric}_ci95"]
            row.append(Number(value, spread=spread, best=0 < value == best))
    return table
