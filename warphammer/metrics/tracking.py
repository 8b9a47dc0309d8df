"""The object's mask in every frame: SAM is asked about the place where it last was."""

import torch.nn.functional as F
from torch import Tensor

from ..models.sam import MASK_SIDE, Sam
from ..prior.segment import bounds, loosened, overlap


class Tracker:
    """It starts from a `first` mask (H, W) that is not empty, and is shown the frames in order."""

    def __init__(self, sam: Sam, first: Tensor) -> None:
        self.sam = sam
        self.last = F.adaptive_max_pool2d(first[None].float(), MASK_SIDE) > 0.5

    def __call__(self, pictures: Tensor) -> Tensor:
        """Masks (n, H, W) of a few neighbouring pictures (n, 3, H, W) in 0..1."""
        features = self.sam.encode_many(pictures)
        last = self.last.to(pictures.device).expand(len(pictures), -1, -1)
        for margin in (0.12, 0.04):
            logits, quality = self.sam.outline(features, loosened(bounds(last), margin))
            worth = quality * overlap(logits > 0, last[:, None])
            logits = logits[range(len(pictures)), worth.argmax(1)]
            last = (logits > 0).where(logits.amax((1, 2), keepdim=True) > 0, last)
        self.last = last[-1:]
        return F.interpolate(logits[:, None], pictures.shape[2:], mode="bilinear")[:, 0] > 0
