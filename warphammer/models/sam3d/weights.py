"""SAM 3D's four files: Meta's checkpoints, or their safetensors conversions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ...checkpoints import Checkpoint, Progress
from ...errors import InputError
from .conditions import Embedder
from .decoder import MeshDecoder
from .latents import LatentFlow
from .structure import POSE, Occupancy, StructureFlow

SUFFIXES = (".safetensors", ".ckpt")
FLOW, CONDITION = "generator.reverse_fn.backbone.", "condition_embedder."
PHASES: list[tuple[str, str, Callable[..., Any]]] = [  # file, prefix and network
    ("ss_generator", CONDITION, Embedder),
    ("ss_generator", FLOW, StructureFlow),
    ("ss_decoder", "", Occupancy),
    ("slat_generator", CONDITION, Embedder),
    ("slat_generator", FLOW, LatentFlow),
    ("slat_decoder_mesh", "", MeshDecoder),
]


@dataclass(frozen=True, eq=False)
class Sam3D:
    """The phases, in the order of their use."""

    structure_embedder: Embedder
    structure_flow: StructureFlow
    occupancy: Occupancy
    latent_embedder: Embedder
    latent_flow: LatentFlow
    decoder: MeshDecoder


def ours(key: str) -> str:
    """Without the trainer's envelope, and with a stream's name before its layers' and not amid."""
    key = re.sub(r"^(state_dict\.)?(_base_models\.)?", "", key)
    amid = rf"(blocks\.\d+)\.(.+?)\.(shape|{POSE})\."
    return re.sub(amid, lambda m: f"{m[1]}.{'shape' if m[3] == 'shape' else 'pose'}.{m[2]}.", key)


def load_sam3d(folder: Path, dtype: torch.dtype, on_phase: Progress = lambda _: None) -> Sam3D:
    """Matrices are kept in `dtype`."""
    files, networks = {name: _open(folder, name) for name, _, _ in PHASES}, []
    for name, prefix, kind in PHASES:
        networks.append(network := files[name].under(prefix).build(kind, dtype))
        if isinstance(network, Embedder):
            network.share_towers()
        on_phase(1)
    return Sam3D(*networks)


def _open(folder: Path, name: str) -> Checkpoint:
    for path in (folder / f"{name}{suffix}" for suffix in SUFFIXES):
        if path.is_file():
            return Checkpoint([path], path.name, ours)
    raise InputError(
        f"'{folder.name}' lacks {name}.ckpt. It is in checkpoints/ of facebook/sam-3d-objects on "
        "Hugging Face, which is gated: ask for access there, then download it."
    )
