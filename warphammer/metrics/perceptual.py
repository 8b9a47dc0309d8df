"""LPIPS and CLIP-F, from torchmetrics and transformers. Each fetches its weights on first use."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..files.pickles import read_legacy
from ..models.pretrained import load_pretrained

CLIP = "laion/CLIP-ViT-B-32-laion2B-s34B-b79K"
CLIP_MEAN, CLIP_STD = (0.4814547, 0.4578275, 0.4082107), (0.2686295, 0.2613026, 0.2757771)


class Perceptual(nn.Module):
    def __init__(self, clip: str = CLIP) -> None:
        super().__init__()
        from transformers import CLIPVisionModelWithProjection

        try:
            from torchmetrics.functional.image import lpips
        except ImportError as error:
            raise InputError("LPIPS needs torchmetrics: install the 'perceptual' extra.") from error
        # Its heads are in a file format from before torch 1.6, which torch's safe loader refuses.
        self.lpips = lpips._NoTrainLpips(pretrained=False, net="alex")
        heads = read_legacy(Path(lpips.__file__).with_name("lpips_models") / "alex.pth")
        self.lpips.load_state_dict(heads, strict=False)
        self.clip: Any = load_pretrained(CLIPVisionModelWithProjection, clip)

    @torch.no_grad()
    def forward(self, made: Tensor, true: Tensor, masks: Tensor) -> dict[str, Tensor]:
        """(T) each, for pictures (T, 3, H, W) in 0..1. LPIPS sees the masked object on black."""
        from torchvision.transforms.functional import center_crop, normalize, resize

        pairs = zip((made * masks[:, None]).split(1), (true * masks[:, None]).split(1), strict=True)
        side = [self.clip.config.image_size]
        seen = (center_crop(resize(each, side), side) for each in (made, true))
        codes = (self.clip(normalize(each, CLIP_MEAN, CLIP_STD)).image_embeds for each in seen)
        return {
            "LPIPS": torch.cat([self.lpips(*pair, normalize=True).flatten() for pair in pairs]),
            "CLIP-F": 100 * F.cosine_similarity(*codes),
        }
