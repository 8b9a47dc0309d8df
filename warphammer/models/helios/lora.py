"""LoRA files for Helios, as side branches that leave its weights alone."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...checkpoints import read_small
from ...errors import InputError
from ...files.access import reading
from ...files.tensors import write_tensors
from ..layers import Branch, Layer
from .network import Helios
from .weights import official

KEY = re.compile(
    r"(?:peft\.)?(?:base_model\.model\.|lora_unet_)?(.+?)\."
    r"(?:lora[._](A|down|B|up)(?:\.[^.]+)?\.weight|(alpha))"
)
PARTS = {"A": "down", "B": "up"}


class Lora(nn.Module):
    """Pairs of `downs` and `ups` for the layers called `names`, each with its own scale."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.scales: list[float] = []
        self.downs: Any = nn.ModuleList()
        self.ups: Any = nn.ModuleList()

    def add(self, name: str, down: Tensor, up: Tensor, scale: float, layer: type[Layer]) -> None:
        self.names.append(name)
        self.scales.append(scale)
        for weight, holders in ((down, self.downs), (up, self.ups)):
            holders.append(layer(*weight.shape, bias=False))
            holders[-1].weight = nn.Parameter(weight.detach().contiguous(), False)


@dataclass(frozen=True, eq=False)
class Mounted:
    lora: Lora
    strength: float = 1.0
    all_stages: bool = False


def branches(network: Helios, loras: Iterable[Mounted]) -> dict[Layer, list[Branch]]:
    found = defaultdict(list)
    layers = dict(network.named_modules())
    for each in loras:
        lora = each.lora
        for name, scale, down, up in zip(
            lora.names, lora.scales, lora.downs, lora.ups, strict=True
        ):
            found[layers[name]].append(Branch(down, up, scale * each.strength))
    return dict(found)


def load_lora(path: Path, network: Helios, layer: type[Layer] = Layer) -> Lora:
    """Every tensor in the file must find its layer."""
    state, metadata = read_small(path, "LoRA")
    # Kohya's spelling has underscores for dots, so names are compared in that form.
    layers = {
        name.replace(".", "_"): (name, each)
        for name, each in network.named_modules()
        if isinstance(each, Layer) and each.weight.ndim == 2
    }
    pairs: dict[str, dict[str, Tensor]] = defaultdict(dict)
    strays = []
    for key, tensor in state.items():
        match = KEY.fullmatch(key)
        name = official(match[1]).replace(".", "_") if match else ""
        if match and name in layers:
            pairs[name][match[3] or PARTS.get(match[2], match[2])] = tensor
        else:
            strays.append(key)
    if not pairs:
        raise InputError(f"Nothing in '{path.name}' matches Helios. It is not a Helios LoRA.")
    if strays:
        raise InputError(
            f"'{path.name}' matches Helios only in part: {len(strays)} of its {len(state)} tensors "
            f"have no place, such as {min(strays)}."
        )

    lora, settings = Lora(), _peft_settings(path, metadata)
    for flat, parts in pairs.items():
        name, target = layers[flat]
        rank = _rank(parts, target, f"'{path.name}' matches Helios only in part: {name}")
        alpha = float(parts.get("alpha", settings.get("lora_alpha", rank)))
        scale = alpha / (math.sqrt(rank) if settings.get("use_rslora") else rank)
        lora.add(name, parts["down"], parts["up"], scale, layer)
    return lora


def save_lora(lora: Lora, path: Path) -> None:
    """With the keys of the authors' released file, and each scale folded in."""
    state = {}
    for name, scale, down, up in zip(lora.names, lora.scales, lora.downs, lora.ups, strict=True):
        state[f"transformer.{name}.lora_A.weight"] = down.weight
        state[f"transformer.{name}.lora_B.weight"] = up.weight * scale
    write_tensors(state, {"format": "pt"}, path)


def _rank(parts: dict[str, Tensor], target: Layer, subject: str) -> int:
    if not {"down", "up"} <= parts.keys():
        raise InputError(f"{subject} lacks one of its two matrices.")
    (outputs, inputs), rank = target.weight.shape, parts["down"].shape[:1]
    fits = (parts["down"].shape, parts["up"].shape) == ((*rank, inputs), (outputs, *rank))
    if not fits or not rank[0] or parts.get("alpha", torch.ones(1)).numel() != 1:
        raise InputError(f"{subject} is for a model of another size.")
    return rank[0]


def _peft_settings(path: Path, metadata: dict[str, str]) -> dict[str, float]:
    """diffusers keeps alpha in the file's metadata, not beside the weights."""
    with reading(path, "LoRA"):
        config = json.loads(metadata.get("lora_adapter_metadata", "{}"))
        settings = {key.removeprefix("transformer."): value for key, value in config.items()}
        if settings.get("alpha_pattern"):
            raise InputError("Its metadata gives layers different alphas. Save it with one.")
    return settings
