"""A progress bar over the epochs of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from gub_pipeline.core.training import Epoch

PHASES = {
    "time": "up to the time cut",
    "last": "up to validation",
    "test": "up to the test",
    "all": "on all data",
}


@contextmanager
def epoch_bar(model: str) -> Iterator[Callable[[Epoch], None]]:
    """On a terminal, a bar that clears itself. In a log, a line every half minute."""
    tty = tqdm(disable=None, leave=False, unit="epoch", desc=model)
    with tqdm(delay=30, mininterval=30, unit="epoch") if tty.disable else tty as bar:

        def watch(epoch: Epoch) -> None:
            bar.n, bar.total = epoch.number - 1, epoch.planned
            bar.last_print_n = bar.n
            bar.set_description(f"{model}, {PHASES[epoch.phase]}", refresh=False)
            shown = {"loss": epoch.loss, "validation": epoch.validation}
            bar.set_postfix({k: v for k, v in shown.items() if v is not None}, refresh=False)
            bar.update()

        yield watch
