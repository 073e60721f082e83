"""`gub status`."""

from argparse import Namespace
from typing import Any

from gub_pipeline.configuration import load_settings
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Version, read_ledger


def status(args: Namespace, overrides: dict[str, Any]) -> None:
    home = load_settings(overrides, models=False).home
    ledger = read_ledger(Home(home))
    champion, trusted, latest = ledger.champion, ledger.trusted_log, ledger.latest_log
    if champion is None or trusted is None or latest is None:
        print(f"{home} has no published model. Make one with `gub run`.")
        return
    print(f"Champion: {describe(champion)}, for the target {champion.target}")
    print(f"Served log: {trusted.events:,} events, listed {trusted.listed:%Y-%m-%d %H:%M} UTC")
    if latest.name != trusted.name:
        print(
            f"A later log of {latest.events:,} events is not served: it has shrunk, was rewritten "
            "or is read differently. Users that it lacks are no longer served."
        )
    if len(ledger.champions) > 1:
        print(f"A rollback would restore version {ledger.champions[-2]}.")
    print("\nThe gate's decisions, newest first:")
    for version in reversed(ledger.versions):
        print(f"  {describe(version)}: {'accepted' if version.accepted else 'refused'}.")
        print(f"    {version.reason}")
    if ledger.notes:
        print("\nBy hand:", *reversed(ledger.notes), sep="\n  ")


def describe(version: Version) -> str:
    data = " on synthetic data" if version.log.synthetic else ""
    when = f"{version.trained:%Y-%m-%d %H:%M} UTC"
    return f"version {version.number} ({version.model}, trained {when}{data})"
