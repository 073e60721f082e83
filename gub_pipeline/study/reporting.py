"""The two reports: a study's, and the short one of an ordinary run."""

from pathlib import Path

from gub_pipeline.files import atomic, fingerprint, read_json, remove, write_json
from gub_pipeline.stages.dataset import remember_target
from gub_pipeline.stages.evaluation import ranks_on_test
from gub_pipeline.stages.models import trained_models
from gub_pipeline.stages.records import open_tracker
from gub_pipeline.stages.run import Run, Summary
from gub_pipeline.study import figures
from gub_pipeline.study.experiments import results_of
from gub_pipeline.study.lab import study_record
from gub_pipeline.study.report.findings import findings
from gub_pipeline.study.report.formats import FORMATS
from gub_pipeline.study.report.tables import tables_of
from gub_pipeline.study.trial import Outcome
from gub_pipeline.tracking.locations import artifact_url

PARTS = ("tuning", "comparison", "sweeps", "ablation")
STUDY_PAGE, RUN_PAGE, TABLES = "report.html", "run-report.html", "report-tables"


def report_study(run: Run) -> Summary:
    """Write HOME/study.json, the page and the tables, unless they are current."""
    remember_target(run)
    path, page, tables = (run.home / name for name in ("study.json", STUDY_PAGE, TABLES))
    source = fingerprint([run.outputs[part].name for part in PARTS])
    if not all(p.exists() for p in (path, page, tables)) or read_json(path)["source"] != source:
        results = {"source": source, **_setting(run), "budget": run.settings.study.budget}
        for part in PARTS:
            results |= results_of(run, part)
        remove(path)  # it vouches for the other two, so it is written last
        _write_page(results, page)
        _write_tables(results, tables)
        with study_record(open_tracker(run), run, "report") as record:
            results["report_url"] = artifact_url(record.url, STUDY_PAGE)
            record.file(page)
            record.file(tables, TABLES)
            record.client.log_dict(record.id, results, path.name)
        write_json(results, path)
    results = read_json(path)
    return {
        "finding": " ".join(findings(results)),
        "MLflow: the report": results["report_url"],
        "report": page,
        "tables": tables,
        "path": path,
    }


def report_run(run: Run) -> Summary:
    """Write HOME/run-report.html, and keep it in the MLflow run of the best model."""
    metrics, page = read_json(run.home / "metrics.json"), run.home / RUN_PAGE
    best = metrics["models"][metrics["best"]]
    if not page.exists() or metrics["source"].encode() not in page.read_bytes():
        outcomes = {
            name: [
                Outcome(
                    ranks_on_test(run, name),
                    trained.validation(),
                    trained.curves,
                    *(trained.facts[key] for key in ("epochs", "seconds", "cpu_seconds")),
                )
            ]
            for name, trained in trained_models(run).items()
        }
        results = {"source": metrics["source"], **_setting(run)}
        _write_page(results | figures.compare(outcomes, run.split), page)
        open_tracker(run).reopen(best["mlflow_run"]).file(page)
    return {"MLflow: the report": artifact_url(best["mlflow_url"], RUN_PAGE), "report": page}


def _setting(run: Run) -> figures.Json:
    return {
        "synthetic": run.synthetic,
        "target": run.split.rules.target,
        "repeats": run.split.rules.repeats,
        "protocol": run.settings.protocol,
        "data": figures.statistics(run.split),
        "test": run.summary("split")["holdouts"][-1],
    }


def _write_page(results: figures.Json, path: Path) -> None:
    from gub_pipeline.study.report.page import render  # matplotlib takes a while to import

    with atomic(path) as draft:
        draft.write_text(render(results), encoding="utf-8")


def _write_tables(results: figures.Json, folder: Path) -> None:
    remove(folder)
    with atomic(folder) as draft:
        draft.mkdir()
        for name, table in tables_of(results).items():
            for suffix, write in FORMATS.items():
                (draft / f"{name}.{suffix}").write_bytes(write(table).encode())
