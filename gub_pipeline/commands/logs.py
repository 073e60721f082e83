"""`gub triples` and `gub sample`. Neither imports torch or MLflow."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from gub_pipeline.configuration import load_settings


def triples(args: Namespace, overrides: dict[str, Any]) -> None:
    from gub_pipeline.logs.triples import print_triples

    settings = load_settings(overrides, models=False)
    print_triples(settings.logs, settings, sys.stdout, sys.stderr)


def sample(args: Namespace, overrides: dict[str, Any]) -> None:
    from gub_pipeline.logs.sample import write_sample

    seed = load_settings(overrides, models=False).seed
    if args.out:
        write_sample(args.out, seed)
        print(f"Wrote a synthetic log to {args.out}.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder:
        write_sample(path := Path(folder, "sample.csv"), seed)
        sys.stdout.write(path.read_text(encoding="utf-8"))
