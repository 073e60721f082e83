"""The study's assets. They follow the split, and leave the published model alone."""

from collections.abc import Callable

from gub_pipeline.orchestration.stage import Action, Stage
from gub_pipeline.stages.run import Summary
from gub_pipeline.study import experiments, reporting


def study_assets(split: Stage) -> Action:
    """The study's report, with its experiments. The later ones reuse the comparison's trials."""

    def experiment(
        name: str, work: Callable[..., Summary], about: str, after: Stage, *keys: str
    ) -> Stage:
        return Stage(
            name,
            work,
            about,
            after=[after],
            inputs=lambda run: experiments.inputs(run, *keys),
            group="study",
            kinds={"pytorch", "mlflow"},
            priority=-2,  # "Materialize all" publishes before it spends hours here
        )

    about = "Each model's best settings on validation, after study.budget seconds of search."
    tuning = experiment("tuning", experiments.tune, about, split, "budget")
    about = "Every model over several seeds, with intervals and paired tests."
    comparison = experiment("comparison", experiments.compare, about, tuning, "seeds")
    about = "`gub` by dimension and by margin."
    sweeps = experiment("sweeps", experiments.sweep, about, comparison, "dims", "margins")
    about = "`gub` on each behaviour alone, on all together, and on all but one."
    ablation = experiment("ablation", experiments.ablate, about, comparison, "seeds")
    return Action(
        "study_report",
        reporting.report_study,
        "The study's finding, tables and plots, in HOME/report.html and HOME/study.json.",
        after=[comparison, sweeps, ablation],
        group="study",
        kinds={"matplotlib", "mlflow"},
    )


def run_report_asset(metrics: Action) -> Action:
    return Action(
        "run_report",
        reporting.report_run,
        "The short form of the report, in HOME/run-report.html and in MLflow.",
        after=[metrics],
        group="evaluation",
        kinds={"matplotlib", "mlflow"},
        priority=-1,  # the export neither waits for it nor fails with it
    )
