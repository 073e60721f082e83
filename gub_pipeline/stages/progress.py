"""A progress bar over the epochs of a fit."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from gub_pipeline.core.training import Epoch

LINE_SECONDS = 30
PHASES = {
    "time": "up to the time cut",
    "last": "up to validation",
    "test": "up to the test",
    "all": "on all data",
}


@contextmanager
def epoch_bar(model: str) -> Iterator[Callable[[Epoch], None]]:
    """On a terminal, a bar that clears itself. In a log, a line every half minute."""
    next_line = time.monotonic() + LINE_SECONDS
    with tqdm(disable=None, leave=False, unit="epoch", desc=model) as bar:

        def watch(epoch: Epoch) -> None:
            nonlocal next_line
            title, figures = f"{model}, {PHASES[epoch.phase]}", f"loss {epoch.loss:.4f}"
            if epoch.validation is not None:
                figures += f", validation {epoch.validation:.4f}"
            if not bar.disable:
                if epoch.number == 1:
                    bar.reset(epoch.planned)
                bar.set_description(title, refresh=False)
                bar.set_postfix_str(figures, refresh=False)
                bar.update()
            elif time.monotonic() > next_line:
                next_line = time.monotonic() + LINE_SECONDS
                print(f"{title}: epoch {epoch.number}, {figures}", file=sys.stderr)

        yield watch
