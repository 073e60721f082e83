"""A stage as an asset: it reuses a current output, and first brings what it needs up to date."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from gub_pipeline.files import code_version, fingerprint, read_json, write_json
from gub_pipeline.orchestration.metadata import as_message, as_metadata
from gub_pipeline.stages.checks import Verdict
from gub_pipeline.stages.progress import stopwatch
from gub_pipeline.stages.run import Run, Summary
from gub_pipeline.stages.store import Shelf

KEY = "gub_settings"  # of the resource that holds the Run

# Pipes warns of Dagster's own previews and deprecations, which no user can act on.
warnings.filterwarnings("ignore", module=r"dagster\._core\.pipes\.")


class Action:
    """An asset that acts on the home each time that it is materialized."""

    def __init__(
        self,
        name: str,
        work: Callable[..., Summary],
        description: str,
        *,
        after: Sequence["Action"] = (),
        group: str,
        kinds: set[str],
        check: Callable[[Run], Verdict] | None = None,
        priority: int = 0,
    ) -> None:
        self.name, self.work, self.after, self.check = name, work, after, check

        @dg.asset(
            name=name,
            deps=[upstream.name for upstream in after],
            description=description,
            group_name=group,
            kinds=kinds,
            op_tags={"dagster/priority": priority},
            required_resource_keys={KEY},
        )
        def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
            run = getattr(context.resources, KEY)
            bring_up_to_date(run, after, context.instance)
            run.tell, run.pipes = context.log.info, partial(_pipes, context)
            with stopwatch(name):
                summary = self.materialize(run)
            run.forget_split()
            if "events" in run.outputs and run.synthetic:
                summary = {"data": "synthetic: a generated sample, not real logs", **summary}
            context.log.info(as_message(name, summary))
            version = dg.DataVersion(run.outputs[name].name) if name in run.outputs else None
            return dg.MaterializeResult(metadata=as_metadata(summary), data_version=version)

        self.asset = asset
        self.checks = [] if check is None else [self._asset_check(check)]

    def materialize(self, run: Run) -> Summary:
        summary = self.work(run)
        run.acted.add(self.name)
        return summary

    def is_current(self, run: Run) -> bool:
        return self.name in run.acted

    def verdict(self, run: Run, check: Callable[[Run], Verdict]) -> Verdict:
        return check(run)

    def _asset_check(self, check: Callable[[Run], Verdict]) -> dg.AssetChecksDefinition:
        blocking = isinstance(self, Stage)

        @dg.asset_check(
            asset=self.asset,
            name=check.__name__,
            description=check.__doc__,
            blocking=blocking,
            required_resource_keys={KEY},
        )
        def asset_check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
            run = getattr(context.resources, KEY)
            if self.name not in run.outputs and not self.is_current(run):  # run on its own
                bring_up_to_date(run, self.after, context.instance)
                self.materialize(run)
            with stopwatch(check.__name__):
                verdict = self.verdict(run, check)
            run.forget_split()
            return dg.AssetCheckResult(
                passed=verdict.passed,
                description=verdict.words,
                metadata=as_metadata(verdict.details),
                severity=dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
            )

        return asset_check


class Stage(Action):
    """An asset whose output is a folder, filed under its inputs, its settings and the code."""

    def __init__(self, *args: Any, inputs: Callable[[Run], object], **options: Any) -> None:
        super().__init__(*args, **options)
        self.inputs = inputs

    def fingerprint(self, run: Run) -> str:
        upstream = [run.outputs[stage.name].name for stage in self.after]
        return fingerprint(self.name, code_version(), upstream, self.inputs(run))

    def materialize(self, run: Run) -> Summary:
        shelf, name = Shelf(run, self.name), self.fingerprint(run)
        built = shelf.make(name, lambda out: self.work(run, out))
        run.outputs[self.name] = shelf.folder / name
        return {**run.summary(self.name), "reused": not built, "folder": shelf.folder / name}

    def is_current(self, run: Run) -> bool:
        if self.name not in run.outputs:
            if not all(stage.is_current(run) for stage in self.after):
                return False
            if (found := Shelf(run, self.name).take(self.fingerprint(run))) is None:
                return False
            run.outputs[self.name] = found
        return self.check is None or self._passed(run).exists()

    def verdict(self, run: Run, check: Callable[[Run], Verdict]) -> Verdict:
        if self._passed(run).exists():
            return Verdict(**read_json(self._passed(run)))
        if (verdict := check(run)).passed:
            write_json(vars(verdict), self._passed(run))
        else:
            run.failed_check = verdict.words
        return verdict

    def _passed(self, run: Run) -> Path:
        return run.outputs[self.name] / "passed.json"


@contextmanager
def _pipes(context: dg.AssetExecutionContext) -> Iterator[Mapping[str, str]]:
    """A Pipes session for the workers that an asset starts."""
    channels = dg.PipesTempFileContextInjector(), dg.PipesTempFileMessageReader()
    with dg.open_pipes_session(context, *channels) as session:
        yield session.get_bootstrap_env_vars()


def lineage_of(actions: Sequence[Action]) -> list[Action]:
    """The actions and all that they need, each once, and after what it needs."""
    return list(
        dict.fromkeys(each for action in actions for each in (*lineage_of(action.after), action))
    )


def definitions_of(actions: Sequence[Action]) -> list[dg.AssetsDefinition]:
    return [each for action in actions for each in (action.asset, *action.checks)]


def bring_up_to_date(run: Run, needed: Sequence[Action], instance: dg.DagsterInstance) -> None:
    """Materialize whatever is outdated, in a Dagster run that shares this one's Run."""
    if outdated := [action for action in lineage_of(needed) if not action.is_current(run)]:
        dg.materialize(
            definitions_of(outdated),
            instance=instance,
            resources={KEY: run},
        )
