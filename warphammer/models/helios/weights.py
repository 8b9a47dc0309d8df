"""Helios's files: the official folder, or one safetensors file in any usual spelling."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...checkpoints import Checkpoint
from ...errors import InputError
from ...files.access import reading
from .network import Shape
from .schedule import Schedule
from .tokens import HEAD, ROPE_WIDTHS

SPELLINGS = {
    r"^(model\.diffusion_model\.|diffusion_model\.|transformer\.)": "",
    r"^scale_shift_table": "norm_out.scale_shift_table",
    r"^(text|time)_embedding\.0\b": r"condition_embedder.\1_embedder.linear_1",
    r"^(text|time)_embedding\.2\b": r"condition_embedder.\1_embedder.linear_2",
    r"^time_projection\.1\b": "condition_embedder.time_proj",
    r"\.ffn\.0\b": ".ffn.net.0.proj",
    r"\.ffn\.2\b": ".ffn.net.2",
    r"\.scale_weight$": ".weight_scale",
}
# What no tensor's shape shows, and the network takes for granted.
SETTINGS = {
    "attention_head_dim": HEAD,
    "rope_dim": list(ROPE_WIDTHS),
    "rope_theta": 10000,
    "eps": 1e-6,
    "guidance_cross_attn": True,
    "zero_history_timestep": True,
}
CONFIG = Path("transformer", "config.json")


@dataclass(frozen=True, eq=False)
class Source:
    """An opened model, of which only the headers have been read. A conversion keeps `metadata`."""

    checkpoint: Checkpoint
    shape: Shape
    schedule: Schedule
    metadata: dict[str, str]


def official(key: str) -> str:
    for pattern, replacement in SPELLINGS.items():
        key = re.sub(pattern, replacement, key)
    return key


def open_helios(path: Path) -> Source:
    checkpoint = Checkpoint(_shards(path) if path.is_dir() else [path], path.name, official)
    scheduler = path / "scheduler" / "scheduler_config.json"
    with reading(scheduler if scheduler.is_file() else next(iter(checkpoint.files)), "scheduler"):
        text = checkpoint.metadata.get("scheduler")
        config = _json(scheduler) if scheduler.is_file() else text and json.loads(text)
        schedule = Schedule.from_config(config) if config else Schedule()
    metadata = {"scheduler": json.dumps(config)} if config else {}
    return Source(checkpoint, _shape(checkpoint), schedule, metadata)


def _json(path: Path) -> dict[str, Any]:
    with reading(path, "model's settings"):
        return dict(json.loads(path.read_bytes()))


def _shards(root: Path) -> list[Path]:
    config, folder = _json(root / CONFIG), root / CONFIG.parent
    for name, value in SETTINGS.items():
        if config.get(name, value) != value:
            raise InputError(f"'{root.name}' has {name} {config[name]}. Use Helios-Distilled.")
    present = {file.name: file for file in folder.glob("*.safetensors")}
    names = set(present)
    for index in folder.glob("*.safetensors.index.json"):
        names = set(map(str, _json(index).get("weight_map", {}).values()))
    if missing := sorted(names - present.keys()) if names else ["its weights"]:
        raise InputError(f"'{root.name}/transformer' lacks {', '.join(missing)}. Download that.")
    return [present[name] for name in sorted(names)]


def _shape(checkpoint: Checkpoint) -> Shape:
    shapes = {key: entry.shape for key, entry in checkpoint.entries.items()}
    if any("history_key_scale" in key for key in shapes):
        raise InputError(f"'{checkpoint.name}' amplifies its history. Use Helios-Distilled.")
    try:
        width = shapes["patch_long.weight"][0]
        hidden = shapes["blocks.0.ffn.net.0.proj.weight"][0]
        text = shapes["condition_embedder.text_embedder.linear_1.weight"][1]
    except (KeyError, IndexError) as error:
        raise InputError(
            f"'{checkpoint.name}' is not a whole Helios model. Choose the Helios-Distilled folder, "
            "or a single file of it."
        ) from error
    if width % HEAD:
        raise InputError(f"'{checkpoint.name}' does not have Helios's heads of {HEAD} channels.")
    blocks = {key.split(".")[1] for key in shapes if key.startswith("blocks.")}
    return Shape(len(blocks), width, hidden, text)
