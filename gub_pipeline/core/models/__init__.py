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
    "pmf": "pmf:PMF",
    "pmf+": "pmf:PMF",
    "mlp": "mlp:MLP",
    "mlp+": "mlp:MLP",
    "gmf": "gmf:GMF",
    "gmf+": "gmf:GMF",
    "neumf": "neumf:NeuMF",
    "neumf+": "neumf:NeuMF",
    "recvae": "recvae:RecVAE",
    "recvae+": "recvae:RecVAE",
    "lightgcn": "lightgcn:LightGCN",
    "lightgcn+": "lightgcn:LightGCN",
    "ease": "ease:EASE",
    "ease+": "ease:EASE",
    "diag-style": "diag:DiagStyle",
}
SIMPLE_RULES = ("popular", "trending", "revisit")


def model_class(name: str) -> "type[Model]":
    """A "+" after a baseline's name merges all relations into one."""
    module, attribute = MODELS[name].split(":")
    found: type[Model] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return type(f"Merged{attribute}", (found,), {"MERGED": True}) if name.endswith("+") else found
