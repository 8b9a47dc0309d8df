"""Windows as latents. Each part is rendered and encoded once, within a bounded cache."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.helios.history import held_still
from ..models.wan_vae import WanCodec
from .loss import Example
from .windows import Clip, Window

CACHED = 400  # of each part; at Helios's size they come to 1.2 GB


class Examples:
    def __init__(self, codec: WanCodec, device: torch.device) -> None:
        self.codec, self.device = codec, device
        self.target = lru_cache(CACHED)(self._target)
        self.photo = lru_cache(CACHED)(self._photo)
        self.warp = lru_cache(CACHED)(self._warp)

    def __call__(self, clip: Clip, window: Window) -> Example:
        target = self.target(clip, Window(window.start, window.step, ()))
        photo, warp = self.photo(clip, window.keys[0]), self.warp(clip, window)
        return Example(clip.history(window), target, *photo, *warp)

    def _target(self, clip: Clip, window: Window) -> Tensor:
        return F.avg_pool2d(self.codec.encode(clip.pictures(window.frames, self.device)), 4).cpu()

    def _photo(self, clip: Clip, frame: int) -> tuple[Tensor, Tensor]:
        first, still = held_still(self.codec, clip.pictures(np.array([frame]), self.device)[0])
        return first.cpu(), still.cpu()

    def _warp(self, clip: Clip, window: Window) -> tuple[Tensor, Tensor]:
        images, visible = clip.history(window).chunk(0, self.device)
        return self.codec.encode(images).cpu(), visible
