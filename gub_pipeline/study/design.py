"""Which trials each experiment needs. Trials that would repeat each other come out equal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gub_pipeline.study.trial import Trial

SUBJECT = "gub"  # the model of the sweeps and the ablation


@dataclass(frozen=True)
class Design:
    configs: dict[str, Any]  # by model
    seeds: Sequence[int]
    behaviors: Sequence[str]  # the most frequent first
    dims: Sequence[int] = ()
    margins: Sequence[float] = ()

    def trials(self, name: str, kept: Sequence[str] = (), **changes: Any) -> list[Trial]:
        """A trial for each seed, or just one if the model draws nothing at random."""
        config = replace(self.configs[name], **changes)
        name = name if len(self.behaviors) > 1 else name.rstrip("+")
        behaviors = tuple(kept) if 0 < len(kept) < len(self.behaviors) else None
        seeds = self.seeds if hasattr(config, "epochs") else self.seeds[:1]
        return [Trial(name, config, seed, behaviors) for seed in seeds]

    def comparison(self) -> dict[str, list[Trial]]:
        return {name: self.trials(name) for name in self.configs}

    def ablation(self) -> dict[tuple[str, ...], list[Trial]]:
        """All behaviours together, each alone, and all but each."""
        names = tuple(self.behaviors)
        if SUBJECT not in self.configs or len(names) < 2:
            return {}
        others = [tuple(name for name in names if name != left) for left in names]
        return {kept: self.trials(SUBJECT, kept) for kept in [names, *zip(names), *others]}

    def sweeps(self, best: Callable[[list[Trial]], Trial]) -> dict[str, list[Trial]]:
        """Dimension at the best margin, then margin at the best dimension, with the first seed.

        The best margin is first found at the configured dimension.
        """
        if SUBJECT not in self.configs:
            return {}
        config = self.configs[SUBJECT]

        def sweep(key: str, values: Sequence[float], **fixed: float) -> list[Trial]:
            values = sorted({*values, getattr(config, key)})
            return [self.trials(SUBJECT, (), **fixed, **{key: value})[0] for value in values]

        margin = best(sweep("margin", self.margins)).config.margin
        dims = sweep("dim", self.dims, margin=margin)
        dim = best(dims).config.dim
        return {"dim": dims, "margin": sweep("margin", self.margins, dim=dim)}
