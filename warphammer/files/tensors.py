"""Writes the small safetensors files: caches, LoRAs and training checkpoints."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from .access import writing


def write_tensors(tensors: Mapping[str, Tensor], metadata: dict[str, str], path: Path) -> None:
    copies = {
        key: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, value in tensors.items()
    }
    with writing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(copies, metadata))
