"""SAM 2.1, through transformers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..tensors import resize
from .pretrained import load_pretrained, quick, read_config, standardised

HUB_MODELS = (
    "facebook/sam2.1-hiera-tiny",
    "facebook/sam2.1-hiera-small",
    "facebook/sam2.1-hiera-base-plus",
    "facebook/sam2.1-hiera-large",
)
MODEL_TYPES = ("sam2", "sam2_video")
WORKING_BYTES = 1500 * 1024**2
SIDE, MASK_SIDE = 1024, 256


@dataclass(frozen=True, eq=False)
class Proposals:
    """Mask `logits` (n, 256, 256) that span the picture, and SAM's own `quality` (n) for each."""

    logits: Tensor
    quality: Tensor

    @classmethod
    def join(cls, parts: list["Proposals"]) -> "Proposals":
        return cls(torch.cat([p.logits for p in parts]), torch.cat([p.quality for p in parts]))


class Sam(nn.Module):
    """Loads a hub model or a folder. Prompts are in fractions of the picture's width and height."""

    def __init__(self, source: str | Path = HUB_MODELS[0]) -> None:
        super().__init__()
        from transformers import Sam2Config, Sam2Model

        config = read_config(source, MODEL_TYPES) | {"model_type": "sam2"}
        self.network: Any = load_pretrained(Sam2Model, source, config=Sam2Config.from_dict(config))

    @torch.no_grad()
    def encode(self, image: Tensor) -> list[Tensor]:
        """Feature maps of a photo (H, W, 3) uint8, finest first."""
        pixels = resize(image, (SIDE, SIDE)).to(self.network.device) / 255
        return self.network.get_image_embeddings(standardised(pixels.permute(2, 0, 1)[None], SIDE))

    @torch.no_grad()
    def encode_many(self, pictures: Tensor) -> list[Tensor]:
        """For `outline`: those of pictures (n, 3, H, W) in 0..1."""
        with quick(pictures.device):
            return self.network.get_image_embeddings(standardised(pictures, SIDE))

    @torch.no_grad()
    def outline(self, features: list[Tensor], boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, 3, 256, 256) and their quality (n, 3), for one box in each picture."""
        with quick(boxes.device):
            output = self.network(image_embeddings=features, input_boxes=boxes[:, None] * SIDE)
        return output.pred_masks[:, 0].float(), output.iou_scores[:, 0].float()

    @torch.no_grad()
    def propose(
        self,
        features: list[Tensor],
        points: Tensor | None = None,
        labels: Tensor | None = None,
        boxes: Tensor | None = None,
    ) -> Proposals:
        """Three masks, on the CPU, for each of n prompts.

        `points` (n, k, 2) have `labels` (n, k) of 1 on the object and 0 off it; `boxes` are (n, 4).
        """
        prompts = {"input_points": points, "input_boxes": boxes}
        inputs = {name: value * SIDE for name, value in prompts.items() if value is not None}
        if labels is not None:
            inputs["input_labels"] = labels.long()
        inputs = {name: value[None].to(features[0].device) for name, value in inputs.items()}
        output = self.network(image_embeddings=features, **inputs)
        return Proposals(
            output.pred_masks[0].flatten(0, 1).cpu(), output.iou_scores.flatten().cpu()
        )
