"""The `gub` command line. It imports nothing heavy until a command is chosen."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from gub_pipeline.errors import UserError

# Options that are short for a setting of the same name.
SHORTHANDS = ("logs", "home", "target", "models")


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gub", description="From raw behaviour logs to evaluated recommendations."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, about: str, home: bool = True) -> Any:
        sub = commands.add_parser(name, help=about, description=about)
        sub.set_defaults(handler=(module, name))
        if home:
            sub.add_argument("--home", metavar="DIR", help="where all state lives (default .gub)")
        sub.add_argument(
            "--set",
            type=_assignment,
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="a setting, such as gub.dim=200; wins over gub.toml and GUB_* variables",
        )
        return sub.add_argument

    def training(name: str, module: str, about: str) -> Any:
        add = command(name, module, about)
        add("logs", nargs="*", metavar="LOG", help="a file, folder or glob (default logs/)")
        add("--target", metavar="BEHAVIOR", help="the behaviour to recommend for")
        add("--model", dest="models", action="append", metavar="NAME", help="a model; repeatable")
        return add

    add = training("run", "run", "Train, evaluate, publish and export.")
    add("--until", default="recommendations", metavar="ASSET", help="stop after this asset")

    add = training("study", "study", "Run the paper's experiments, and write a report.")
    add("--seeds", type=int, metavar="N", help="how often each model is trained (default 5)")
    add("--budget", type=float, metavar="SECONDS", help="first tune each model for this long")
    add = training("tune", "study", "Search for better settings, and print them for gub.toml.")
    add("--budget", type=float, metavar="SECONDS", help="the time for each model (default 120)")

    add = command("triples", "logs", "Print the triples that the logs give, as CSV.", home=False)
    add("logs", nargs="+", metavar="LOG", help="a file, folder or glob")

    add = command("recommend", "recommend", "Print or write lists from the champion.")
    add("--user", action="append", default=[], metavar="ID", help="repeatable; default: everyone")
    add("--requests", metavar="FILE", help="a table with the column user, and perhaps at")
    add("--model", metavar="NAME", help="use this model of the last run, champion or not")
    add("-k", type=int, default=10, help="items in a list (default 10)")
    add("--out", type=Path, metavar="FILE", help=".parquet, .csv or .jsonl; default: print CSV")

    add = command("serve", "servers", "Answer requests for lists over HTTP.")
    add("--host", help="default 127.0.0.1; any other needs GUB_SERVE_TOKEN")
    add("--port", type=int, metavar="N", help="default 8000")

    command("worker", "servers", "Lend this host to the runs of a home on a shared disk.")
    command("status", "status", "Show the champion, and the gate's decisions.")
    command("rollback", "manual", "Restore the previous champion.")
    add = command("promote", "manual", "Publish a version that the gate refused.")
    add("version", nargs="?", type=int, help="as `gub status` numbers them (default: the newest)")

    add = command("ui", "servers", "Start Dagster's UI, sensor and schedule on loopback.")
    add("--port", type=int, default=3000, metavar="N", help="default 3000")
    add = command("mlflow", "servers", "Start MLflow's UI on loopback.")
    add("--port", type=int, metavar="N", help="default 5000")

    add = command("sample", "logs", "Write the synthetic sample log.", home=False)
    add("--out", type=Path, metavar="FILE", help=".csv, .parquet or .jsonl; default: print CSV")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    shorthands = {key: value for key in SHORTHANDS if (value := getattr(args, key, None))}
    module, name = args.handler
    try:
        handler = getattr(import_module(f"gub_pipeline.commands.{module}"), name)
        handler(args, dict(args.set) | shorthands)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        print(f"gub: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("gub: stopped. What was finished is kept.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
