"""The asset graph. Each asset names its work, what it follows, and the settings that outdate it."""

from dataclasses import asdict
from functools import partial

from gub_pipeline.logs.options import EVENT_KEYS, ITEM_KEYS
from gub_pipeline.orchestration.stage import Action, Stage, lineage_of
from gub_pipeline.orchestration.study_assets import run_report_asset, study_assets
from gub_pipeline.stages import checks, dataset, evaluation, models
from gub_pipeline.stages.champion import publish
from gub_pipeline.stages.export import write_recommendations
from gub_pipeline.stages.refresh import refresh
from gub_pipeline.stages.run import Lane

raw_logs = Stage(
    "raw_logs",
    dataset.list_logs,
    "The log files, each with a digest of its content. With no logs, a synthetic sample.",
    inputs=lambda run: run.manifest.fingerprint,
    group="dataset",
    kinds={"file"},
)
events = Stage(
    "events",
    dataset.read_events,
    "One row for each event, in log order, with every row of every file accounted for.",
    after=[raw_logs],
    inputs=lambda run: run.settings.pick(*EVENT_KEYS),
    group="dataset",
    kinds={"duckdb"},
)
item_attributes = Stage(
    "item_attributes",
    dataset.read_items,
    "Items' tags, and whether each is still available. Empty unless items.path is set.",
    inputs=lambda run: (run.item_files, run.settings.pick(*ITEM_KEYS)),
    check=checks.items_are_valid,
    group="dataset",
    kinds={"duckdb"},
)
triples = Stage(
    "triples",
    dataset.group_triples,
    "One row for each (user, behaviour, item), dated by its first occurrence.",
    after=[events],
    inputs=lambda run: (dataset.rules_of(run).target, run.settings.min_target_events),
    check=checks.triples_are_valid,
    group="dataset",
    kinds={"duckdb", "polars"},
)
split = Stage(
    "split",
    dataset.hold_out,
    "The held-out test and validation events, and the negatives that all models share.",
    after=[triples, item_attributes],
    inputs=lambda run: (
        asdict(dataset.rules_of(run)),
        run.settings.pick("protocol", "seed", "evaluation_users"),
    ),
    check=checks.split_does_not_leak,
    group="dataset",
    kinds={"pytorch"},
)


def _model_stage(name: str, description: str) -> Stage:
    return Stage(
        name,
        partial(models.train_models, stage=name),
        description,
        after=[split],
        inputs=partial(models.training_inputs, stage=name),
        group="models",
        kinds={"pytorch", "mlflow"},
    )


model_stages = [
    _model_stage("transe_model", "`gub`: the paper's TransE, stopped early on validation."),
    _model_stage("next_model", "`gub-next`: follows what the user, and everyone, just did."),
    _model_stage("baseline_models", "The simple rules, and any other chosen models."),
]
rankings = Stage(
    "rankings",
    evaluation.rank_test,
    "Where each model ranks each test item, in the whole catalogue and among 100 negatives.",
    after=model_stages,
    inputs=lambda run: run.settings.models,
    group="evaluation",
    kinds={"pytorch"},
)
metrics = Action(
    "metrics",
    evaluation.write_metrics,
    "HR and NDCG with 95% intervals, in HOME/metrics.json and in each model's MLflow run.",
    after=[rankings],
    group="evaluation",
    kinds={"mlflow"},
)
champion = Action(
    "champion",
    publish,
    "The best model on validation, refitted on all data and registered. It is published if "
    "the gate accepts it.",
    after=[metrics],
    check=checks.gate_accepts,
    group="publishing",
    kinds={"pytorch", "mlflow"},
)
recommendations = Action(
    "recommendations",
    write_recommendations,
    "Every user's top k from the champion, in HOME/recommendations.parquet.",
    after=[champion],
    group="publishing",
    kinds={"parquet"},
)
served_log = Action(
    "served_log",
    refresh,
    "The refresh: new events, users and items reach the champion's lists, with no training.",
    after=[triples, item_attributes],
    group="publishing",
    kinds={"pytorch"},
)

WHOLE_RUN = (recommendations, run_report_asset(metrics))
ENDS = (*WHOLE_RUN, served_log, study_assets(split))
ASSETS = {each.name: each for each in lineage_of(ENDS)}


def lane_for(selection: set[str]) -> Lane:
    """A run that ends at the refresh does not wait for training."""
    refreshing = {each.name for each in lineage_of([served_log])}
    return "refresh" if served_log.name in selection and selection <= refreshing else "retrain"
