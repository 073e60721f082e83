"""The saved form of graphs, splits and models: JSON and safetensors, with no pickle."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from gub_pipeline.core.devices import reproducible
from gub_pipeline.core.graph import Attributes, Events, Graph, Ids
from gub_pipeline.core.migrations import FORMAT_VERSION, upgraded
from gub_pipeline.core.model import Model
from gub_pipeline.core.models import MODELS, model_class
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import Holdout, Split
from gub_pipeline.core.vocabulary import Vocabulary
from gub_pipeline.errors import UserError


def save_tensors(
    tensors: dict[str, Tensor], path: Path, facts: dict[str, str] | None = None
) -> None:
    def own(tensor: Tensor) -> Tensor:  # safetensors refuses views that share their memory
        whole = tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()
        return tensor if whole else tensor.clone(memory_format=torch.contiguous_format)

    path.touch()
    mode = path.stat().st_mode
    save_file({key: own(value.detach().cpu()) for key, value in tensors.items()}, path, facts)
    path.chmod(mode)  # save_file leaves it unreadable to a server's own account


def save_graph(graph: Graph, folder: Path) -> None:
    _save_ids(graph.ids, folder)
    save_tensors(graph.events.columns(), folder / "events.safetensors")
    save_tensors(vars(graph.attributes), folder / "attributes.safetensors")


def load_graph(folder: Path, ids: Ids | None = None) -> Graph:
    events = Events(**load_file(folder / "events.safetensors"))
    attributes = Attributes(**load_file(folder / "attributes.safetensors"))
    return Graph(ids or _load_ids(folder), events, attributes)


def save_model(name: str, model: Model, folder: Path) -> None:
    _save_ids(model.ids, folder)
    save_tensors(model.state_dict(), folder / "weights.safetensors")
    card = {"format_version": FORMAT_VERSION, "name": name}
    card |= {"config": asdict(model.config), "rules": asdict(model.rules)}
    _write(card, folder / "model.json")


def load_model(folder: Path) -> tuple[str, Model]:
    """The model's name, and the model on the CPU, wherever it was trained."""
    card = _read(folder / "model.json")
    if card["format_version"] > FORMAT_VERSION or card["name"] not in MODELS:
        raise UserError(f"{folder} was saved by a newer gub-pipeline. Upgrade to open it.")
    kind, weights = model_class(card["name"]), load_file(folder / "weights.safetensors")
    with reproducible(0, weights["trained_users"].device):
        model = kind(kind.Config(**card["config"]), _load_ids(folder), Rules(**card["rules"]))
    model.load_state_dict(upgraded(card["name"], weights, card["format_version"]))
    return card["name"], model.eval()


def save_split(split: Split, folder: Path) -> None:
    save_graph(split.graph, folder)
    holdouts = []
    for index, holdout in enumerate(split.ahead(0)):
        fields = vars(holdout)
        tensors = {key: value for key, value in fields.items() if isinstance(value, Tensor)}
        save_tensors(tensors, folder / f"holdout-{index}.safetensors")
        holdouts.append({k: v for k, v in fields.items() if isinstance(v, str | int | float)})
    _write({"rules": asdict(split.rules), "holdouts": holdouts}, folder / "split.json")


def load_split(folder: Path) -> Split:
    graph, card = load_graph(folder), _read(folder / "split.json")
    *validations, test = (
        Holdout(graph=graph, **fields | load_file(folder / f"holdout-{index}.safetensors"))
        for index, fields in enumerate(card["holdouts"])
    )
    return Split(graph, Rules(**card["rules"]), test, tuple(validations))


def _save_ids(ids: Ids, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _write({axis: names.ids for axis, names in vars(ids).items()}, folder / "ids.json")


def _load_ids(folder: Path) -> Ids:
    return Ids(**{axis: Vocabulary(names) for axis, names in _read(folder / "ids.json").items()})


def _write(value: Any, path: Path) -> None:
    path.write_text(json.dumps(value), encoding="utf-8")


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())
