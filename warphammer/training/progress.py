"""A run's LoRA, optimiser and losses, and the checkpoint that holds them."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..checkpoints import read_small
from ..errors import InputError
from ..files.access import reading
from ..files.tensors import write_tensors
from ..models.helios.lora import Lora
from ..models.helios.network import Helios
from ..models.layers import Layer

FORMAT, VERSION = "warphammer-training", 1
TRAINED = ("to_q", "to_k", "to_v", "to_out.0")  # of each block's self-attention
MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass(frozen=True, eq=False)
class Progress:
    lora: Lora
    optimiser: torch.optim.AdamW
    losses: list[float]

    @classmethod
    def start(cls, network: Helios, rank: int, seed: int, device: torch.device) -> "Progress":
        """As PEFT starts a LoRA: down is uniform and up is zero."""
        lora, width, generator = Lora(), network.shape.width, torch.Generator().manual_seed(seed)
        for name in (
            f"blocks.{n}.attn1.{to}" for n in range(len(network.blocks)) for to in TRAINED
        ):
            down = (2 * torch.rand(rank, width, generator=generator) - 1) / width**0.5
            lora.add(name, down, torch.zeros(width, rank), 1.0, Layer)
        lora.to(device).requires_grad_()
        return cls(lora, torch.optim.AdamW(lora.parameters(), weight_decay=0.01), [])

    def save(self, path: Path) -> None:
        tensors: dict[str, Tensor] = {"losses": torch.tensor(self.losses, dtype=torch.float64)}
        for name, weight in self.lora.named_parameters():
            tensors[name] = weight
            tensors |= {f"{name}.{part}": self.optimiser.state[weight][part] for part in MOMENTS}
        write_tensors(tensors, {"format": FORMAT, "version": str(VERSION)}, path)

    @torch.no_grad()
    def resume(self, path: Path) -> None:
        tensors, metadata = read_small(path, "training checkpoint")
        with reading(path, "training checkpoint"):
            if int(metadata["version"]) > VERSION:
                raise InputError("A later WarpHammer wrote it. Update WarpHammer.")
            self.losses[:] = tensors["losses"].tolist()
            for name, weight in self.lora.named_parameters():
                weight.copy_(tensors[name])
                moments = {
                    part: tensors[f"{name}.{part}"].to(weight, copy=True) for part in MOMENTS
                }
                self.optimiser.state[weight] = {"step": torch.tensor(float(len(self.losses)))}
                self.optimiser.state[weight] |= moments
