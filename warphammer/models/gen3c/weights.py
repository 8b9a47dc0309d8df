"""GEN3C's files: the network's, and its tokenizer's."""

import re
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from ...checkpoints import Checkpoint, read_small
from ...errors import InputError
from ..layers import Layer, Role, nested

CHANNELS, INPUTS = 16, 81
HEAD, TEXT_ROWS, TEXT_WIDTH = 128, 512, 1024
MAX_ROWS, MAX_LATENTS = 120, 128  # of the learned positions
RANK = 256  # of the modulation
SIGNATURE = "x_embedder.proj.1.weight"
TOKENIZER = ("encoder.jit", "decoder.jit", "mean_std.pt")


@dataclass(frozen=True)
class Shape:
    blocks: int = 28
    width: int = 4096


def official(key: str) -> str | None:
    """The network's own name for a key, or None for what training left in the file."""
    key = re.sub(r"^(model\.)?(diffusion_model\.|net\.)?", "", key)
    unused = re.search(r"^(logvar|conditioner)\.|_extra_state|^pos_embedder\.seq$", key)
    return None if unused else key


def open_gen3c(path: Path) -> tuple[Checkpoint, Shape]:
    checkpoint = Checkpoint([path], path.name, official)
    if SIGNATURE not in checkpoint.entries:
        raise InputError(f"'{path.name}' is not GEN3C. Choose model.pt of GEN3C-Cosmos-7B.")
    shape = checkpoint.entries[SIGNATURE].shape
    if len(shape) != 2 or shape[1] != 4 * (INPUTS + 1) or shape[0] % HEAD:
        raise InputError(f"'{path.name}' is another Cosmos model, with no inputs for a warp.")
    blocks = {key.split(".")[1] for key in checkpoint.entries if key.startswith("blocks.")}
    return checkpoint, Shape(len(blocks), shape[0])


def skeleton(shape: Shape) -> nn.Module:
    """Empty layers with the network's names and shapes, to load or convert a checkpoint."""
    width = shape.width

    def layer(*size: int, role: Role = "plain", bare: bool = False) -> Layer:
        return Layer(*size, bias=False, role=role, bare=bare)

    layers = {
        "x_embedder.proj.1": layer(width, 4 * (INPUTS + 1)),
        "t_embedder.1.linear_1": layer(width, width),
        "t_embedder.1.linear_2": layer(3 * width, width),
        "affline_norm": layer(width),
        "final_layer.linear": layer(4 * CHANNELS, width),
        "final_layer.adaLN_modulation.1": layer(RANK, width),
        "final_layer.adaLN_modulation.2": layer(2 * width, RANK),
    }
    for axis, rows in (("h", MAX_ROWS), ("w", MAX_ROWS), ("t", MAX_LATENTS)):
        layers[f"extra_pos_embedder.pos_emb_{axis}"] = layer(rows, width, bare=True)
    for block in (f"blocks.block{index}.blocks" for index in range(shape.blocks)):
        for part, source in enumerate((width, TEXT_WIDTH)):
            attention = f"{block}.{part}.block.attn"
            for name, inputs in (("q", width), ("k", source), ("v", source), ("out", width)):
                layers[f"{attention}.to_{name}.0"] = layer(width, inputs, role="bulk")
            layers |= {f"{attention}.to_{name}.1": layer(HEAD) for name in "qk"}
        layers[f"{block}.2.block.layer1"] = layer(4 * width, width, role="bulk")
        layers[f"{block}.2.block.layer2"] = layer(width, 4 * width, role="bulk")
        for part in range(3):
            layers[f"{block}.{part}.adaLN_modulation.1"] = layer(RANK, width)
            layers[f"{block}.{part}.adaLN_modulation.2"] = layer(3 * width, RANK)
    return nested(layers)


def read_tokenizer(folder: Path) -> dict[str, Tensor]:
    """The official files as one state, with 16 latents' statistics for each channel."""
    encoder, decoder, statistics = (read_small(folder / name, "tokenizer")[0] for name in TOKENIZER)
    if len(statistics) != 2 or any(
        each.numel() % 16 or each.numel() < 256 for each in statistics.values()
    ):
        raise InputError("mean_std.pt is not the video tokenizer's. Download it again.")
    mean, std = (each.reshape(CHANNELS, -1)[:, :16].flatten() for each in statistics.values())
    return encoder | decoder | {"latent_mean": mean, "latent_std": std}
