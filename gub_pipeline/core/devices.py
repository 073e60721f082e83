"""All that differs between a CPU and a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from gub_pipeline.errors import UserError


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"There is no device {name!r} on this machine. Set device=auto.")
    return device


def product_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def keep_freed_memory() -> None:
    """Stop glibc from returning a step's tensors to the system, only to fault them in again.

    It keeps twice the largest block yet freed, up to 32 MiB: see M_MMAP_THRESHOLD in mallopt(3).
    """
    torch.empty(31 << 20, dtype=torch.uint8)


@contextmanager
def within_memory(name: str, config: object) -> Iterator[None]:
    """Turn a full GPU into a message that names this model's settings."""
    try:
        yield
    except torch.OutOfMemoryError:
        sizes = [key for key in ("batch_size", "negatives", "dim") if hasattr(config, key)]
        lower = "".join(f"lower {name.rstrip('+')}.{key}, or " for key in sizes)
        raise UserError(f"{name} ran out of GPU memory: {lower}set device=cpu.") from None


@contextmanager
def reproducible(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a while, and leave the caller's random state as it was."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


class Replay:
    """Runs one step over tensors of fixed shapes. On a GPU it is captured once as a CUDA graph.

    The step is not kept. A cycle of references would leave the graph to the garbage collector,
    and freeing a graph while another is being captured is an error.
    """

    def __init__(self, capture: bool = True) -> None:
        self.capture = capture
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: list[Tensor] = []

    def __call__(self, step: Callable[..., None], *inputs: Tensor) -> None:
        if self.graph is not None:
            for kept, new in zip(self.inputs, inputs, strict=True):
                kept.copy_(new)
            self.graph.replay()
            return
        step(*inputs)  # a real step, which also warms the libraries up
        if self.capture and inputs[0].is_cuda:
            self.graph, self.inputs = torch.cuda.CUDAGraph(), [given.clone() for given in inputs]
            with torch.cuda.graph(self.graph):
                step(*self.inputs)
