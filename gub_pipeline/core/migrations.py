"""From the weights of each older format to those of the next, with the same scores."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

Weights = dict[str, Tensor]


def _to_format_2(name: str, weights: Weights) -> Weights:
    """gub-next's blend has 8 more signals and 4 more numbers of context. They get no weight."""
    if name != "gub-next":
        return weights
    context, flag = weights["blend.situation.weight"].tensor_split([-1], 1)
    return weights | {
        "blend.situation.weight": torch.cat([pad(context, (0, 4)), flag], 1),
        "blend.first.weight": pad(weights["blend.first.weight"], (0, 8)),
        "blend.setting.weight": pad(weights["blend.setting.weight"], (0, 0, 0, 8)),
        "blend.setting.bias": pad(weights["blend.setting.bias"], (0, 8)),
    }


def _to_format_3(name: str, weights: Weights) -> Weights:
    """ease says where each item is in its matrix, which had them all in order."""
    if name.rstrip("+") != "ease":
        return weights
    return weights | {"places": torch.arange(len(weights["weights"]))}


STEPS: list[Callable[[str, Weights], Weights]] = [_to_format_2, _to_format_3]
FORMAT_VERSION = len(STEPS) + 1


def upgraded(name: str, weights: Weights, version: int) -> Weights:
    for step in STEPS[version - 1 :]:
        weights = step(name, weights)
    return weights
