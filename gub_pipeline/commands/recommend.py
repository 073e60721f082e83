"""`gub recommend`."""

import sys
from argparse import Namespace
from typing import Any

import polars as pl

from gub_pipeline.configuration import load_settings
from gub_pipeline.errors import UserError
from gub_pipeline.home import Home
from gub_pipeline.logs.requests import read_requests
from gub_pipeline.publishing.ledger import read_ledger
from gub_pipeline.publishing.loading import chosen_version, load_recommender
from gub_pipeline.serving.export import list_frames, stream_lists, write_lists


def recommend(args: Namespace, overrides: dict[str, Any]) -> None:
    if args.k < 1:
        raise UserError(f"-k is {args.k}. Ask for at least one item.")
    settings = load_settings(overrides, models=False)
    home = Home(settings.home)
    ledger = read_ledger(home)
    if chosen_version(home, ledger, args.model).log.synthetic:
        print("These lists come from a model of synthetic data.", file=sys.stderr)
    asked = None
    if args.user or args.requests:
        named = pl.DataFrame({"user": [user.strip() for user in args.user]}, {"user": pl.String})
        asked = named.with_columns(at=pl.lit(None, pl.Int64))
        if args.requests:
            asked = pl.concat([asked, read_requests(args.requests, settings)])
        asked = asked.unique(maintain_order=True)
    recommender = load_recommender(home, args.model, ledger).to(settings.device)
    frames = list_frames(recommender, args.k, asked)
    if args.out:
        write_lists(frames, args.out)
    else:
        stream_lists(frames, sys.stdout.buffer, ".csv")
