"""Progress of long work: a bar that clears itself on a terminal, and elsewhere a few lines."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from tqdm import tqdm

from gub_pipeline.core.journal import Epoch

Tell = Callable[[str], None]  # takes those lines too, for Dagster's log

LINE_SECONDS = 30
PHASES = {
    "time": "up to the time cut",
    "last": "up to validation",
    "test": "up to the test",
    "all": "on all data",
}


@contextmanager
def stopwatch(asset: str) -> Iterator[None]:
    """On a terminal, which asset is at work and for how long. Any bar shows below it."""
    done = threading.Event()
    with tqdm(desc=asset, bar_format="{desc}: {elapsed}", disable=None, leave=False) as line:

        def tick() -> None:
            while not done.wait(1):
                line.refresh()

        (ticker := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            ticker.join()


@contextmanager
def _bar(unit: str, tell: Tell) -> Iterator[Callable[[str, int, int, str], None]]:
    next_line = time.monotonic() + LINE_SECONDS
    with ExitStack() as stack:

        @cache
        def opened() -> tqdm:  # a rule has no epochs, and so no bar
            return stack.enter_context(tqdm(disable=None, leave=False, unit=unit))

        def show(title: str, done: int, total: int, figures: str) -> None:
            nonlocal next_line
            if not (bar := opened()).disable:
                bar.set_description(title, refresh=False)
                bar.set_postfix_str(figures, refresh=False)
                if total != bar.total or done <= bar.n:
                    bar.reset(total)
                bar.update(done - bar.n)
            if time.monotonic() > next_line:
                next_line = time.monotonic() + LINE_SECONDS
                tell(line := f"{title}: {unit} {done:,} of {total:,}. {figures}".strip())
                if bar.disable:
                    print(line, file=sys.stderr)

        yield show


@contextmanager
def epoch_bar(model: str, tell: Tell = lambda line: None) -> Iterator[Callable[[Epoch], None]]:
    with _bar("epoch", tell) as show:

        def watch(epoch: Epoch) -> None:
            figures = f"loss {epoch.loss:.4f}"
            if epoch.validation is not None:
                figures += f", validation {epoch.validation:.4f}"
            show(f"{model}, {PHASES[epoch.phase]}", epoch.number, epoch.planned, figures)

        yield watch


@contextmanager
def user_bar(total: int, tell: Tell = lambda line: None) -> Iterator[Callable[[int], None]]:
    """It is told how many users have their lists so far."""
    with _bar("user", tell) as show:
        yield lambda done: show("lists", done, total, "")
