"""`gub recommend`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import polars as pl

from gub_pipeline.configuration import load_settings
from gub_pipeline.errors import UserError
from gub_pipeline.home import Home
from gub_pipeline.logs.requests import read_requests
from gub_pipeline.publishing.ledger import read_ledger
from gub_pipeline.publishing.loading import chosen_version, load_recommender
from gub_pipeline.serving.export import (
    USERS_AT_ONCE,
    at_the_end,
    everyone,
    list_frames,
    search_for,
    stream_lists,
    write_lists,
)
from gub_pipeline.serving.index import EXACT
from gub_pipeline.stages.progress import user_bar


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
        asked = at_the_end(user.strip() for user in args.user)
        if args.requests:
            asked = pl.concat([asked, read_requests(args.requests, settings)])
        asked = asked.unique(maintain_order=True)
    recommender = load_recommender(home, args.model, ledger).to(settings.device)
    asked = everyone(recommender) if asked is None else asked
    if (search := search_for(recommender, asked, settings.index_items)) != EXACT:
        print(f"The search is {search}.", file=sys.stderr)
    timed = bool(args.requests) and asked["user"].is_duplicated().any()
    frames = _with_progress(list_frames(recommender, args.k, asked, timed), len(asked))
    if args.out:
        write_lists(frames, args.out)
    else:
        stream_lists(frames, sys.stdout.buffer, ".csv")


def _with_progress(frames: Iterator[pl.DataFrame], users: int) -> Iterator[pl.DataFrame]:
    with user_bar(users) if users > USERS_AT_ONCE else nullcontext(lambda done: None) as advance:
        for parts, frame in enumerate(frames):
            advance(min(parts * USERS_AT_ONCE, users))
            yield frame
