"""Putting a run's best model through the gate."""

from collections.abc import Iterator
from pathlib import Path

from gub_pipeline.core.models import SIMPLE_RULES
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.saving import load_graph, load_model
from gub_pipeline.publishing import gate
from gub_pipeline.publishing.gate import Finding
from gub_pipeline.publishing.ledger import Snapshot, Version, read_ledger
from gub_pipeline.stages.evaluation import ranks_on_test
from gub_pipeline.stages.models import trained_models
from gub_pipeline.stages.run import Run


def decide(run: Run, log: Snapshot, order: list[str], refitted: Path) -> tuple[str, bool, str]:
    """The candidate, whether it is accepted, and why. `order` is by validation, best first."""
    best, rule = order[0], next(name for name in order if name in SIMPLE_RULES)
    champion = read_ledger(run.home).usable_champion(run.home)
    if champion and log.synthetic and not champion.log.synthetic:
        return best, False, "A model of synthetic data never replaces one of real logs."
    candidate = Recommender(*load_model(refitted / best), run.split.graph)
    findings = [
        gate.finite_scores(candidate, run.split.test),
        gate.against_rule(ranks_on_test(run, best), ranks_on_test(run, rule), rule),
    ]
    comparable = champion is not None and champion.log.basis == log.basis
    if champion and comparable:
        findings += _against_the_past(run, champion, best)
    elif champion and champion.log.synthetic == log.synthetic:
        changed = "The target or the way of reading the logs changed, so the champion is no guide."
        findings.append(Finding(True, changed))
    objections = " ".join(finding.words for finding in findings if not finding.passed)
    if objections and comparable:
        return best, False, objections
    if objections:  # there is nothing to fall back on but the rules
        return rule, True, f"It is the best simple rule, and {best} was refused: {objections}"
    remarks = [finding.words for finding in findings if finding.words]
    why = "the best on validation" if run.split.validations else "only the safe choice"
    return best, True, " ".join([f"It is {why}.", *remarks])


def _against_the_past(run: Run, champion: Version, name: str) -> Iterator[Finding]:
    home, settings = run.home, run.settings.gate
    own_log = last_sound = load_graph(home.snapshot(champion.log.name))
    with home.lock("ledger"):  # a refresh replaces the trusted log
        trusted = read_ledger(home).trusted_log
        # One that is newer than this run's log is no measure for it.
        if trusted and trusted.listed <= run.listed and home.snapshot(trusted.name).exists():
            last_sound = load_graph(home.snapshot(trusted.name))
    yield gate.log_intact(last_sound, run.split.graph, settings)
    trained = trained_models(run)[name]
    yield gate.no_collapse(trained.validation(), champion.validation, settings)
    holder = Recommender(*load_model(home.version(champion.number) / champion.model), own_log)
    yield gate.against_champion(trained.model(), holder, run.split.test, settings)
