"""DINOv2's patch features, through transformers."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .pretrained import load_pretrained, quick, read_config, standardised
from .vit import PATCH

HUB_MODELS = ("facebook/dinov2-small", "facebook/dinov2-base")
MODEL_TYPES = ("dinov2",)
GRID = 32  # patches a side; the paper leaves its G open


class Dino(nn.Module):
    def __init__(self, source: str | Path = HUB_MODELS[0]) -> None:
        super().__init__()
        from transformers import Dinov2Model

        read_config(source, MODEL_TYPES)
        self.network: Any = load_pretrained(Dinov2Model, source)

    @torch.no_grad()
    def forward(self, pictures: Tensor) -> Tensor:
        """(n, GRID, GRID, C) for pictures (n, 3, H, W) in 0..1, which are squeezed to a square."""
        with quick(pictures.device):
            tokens = self.network(standardised(pictures, GRID * PATCH)).last_hidden_state
        return tokens[:, 1:].unflatten(1, (GRID, GRID))
