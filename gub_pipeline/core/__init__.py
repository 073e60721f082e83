"""Graphs, splits, models, training and ranking. Needs only torch, numpy and safetensors."""

import os
from pathlib import Path

if Path("/sys/kernel/mm/transparent_hugepage").exists():
    # Torch then asks for huge pages. Without them, a large tensor costs more to map than to fill.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
