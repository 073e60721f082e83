"""The table of models. It imports none of them, so that reading it does not load torch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gub_pipeline.core.model import Model

# name: "module in this package:class"
MODELS = {
    "gub": "transe:TransE",
    "gub-next": "next.model:Next",
    "popular": "popular:Popular",
    "trending": "trending:Trending",
    "revisit": "revisit:Revisit",
}
SIMPLE_RULES = ("popular", "trending", "revisit")


def model_class(name: str) -> "type[Model]":
    module, attribute = MODELS[name].split(":")
    found: type[Model] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found
