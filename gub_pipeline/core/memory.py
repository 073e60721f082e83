"""Whether a model will fit, found out before it allocates anything."""

import os
from pathlib import Path

import torch

from gub_pipeline.errors import UserError

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(UserError):
    """A model needs more memory for this log than its device has."""


def memory_of(device: torch.device) -> float:
    """A device's bytes. For a CPU, the machine's or the container's, whichever is less."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if not hasattr(os, "sysconf"):  # Windows
        return torch.inf
    limits = [path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if path.exists()]
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([machine, *(int(limit) for limit in limits if limit.isdigit())])


def require_memory(name: str, needed: int, device: torch.device) -> None:
    if needed > (present := memory_of(device)):
        raise TooLargeError(
            f"{name} needs about {needed / 2**30:,.1f} GiB for this log, and the {device.type} "
            f"has {present / 2**30:,.1f} GiB. Leave it out of the models, or use a larger machine."
        )
