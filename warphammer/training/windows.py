"""Training windows: 33 true frames of a clip, and a warp of them from other frames."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..footage import Footage
from ..geometry.cache import Cache, View
from ..geometry.cameras import Size, resize_intrinsics
from ..geometry.lift import lift_estimate
from ..models.helios.history import (
    FRAMES,
    MULTIPLE,
    NATIVE_PIXELS,
    WINDOW,
    PseudoHistory,
    Rendered,
)
from ..rollout import Rollout
from ..tensors import cover, resize, to_bytes

THRESHOLD = 0.5  # the authors' trainer keeps fewer tokens than their sampler does


@dataclass(frozen=True)
class Window:
    """The frames from `start` on, by a `step` of 1 or -1. The first of its `keys` is its photo."""

    start: int
    step: int
    keys: tuple[int, ...]

    @property
    def frames(self) -> np.ndarray:
        return self.start + self.step * np.arange(FRAMES)


class Clip:
    """Footage at the size that it is trained at. Only its surveyed frames can be keyframes."""

    def __init__(self, footage: Footage) -> None:
        if len(footage.frames) < FRAMES:
            raise InputError(
                f"The clip has {len(footage.frames)} frames, and training needs at least {FRAMES}. "
                "Three seconds or more of one moving shot work best."
            )
        own = Size.of(footage.frames[0])
        self.footage, self.size = footage, own.within(NATIVE_PIXELS, MULTIPLE)
        self.path = footage.path()
        self.view = cache(self._view)

    def __len__(self) -> int:
        return len(self.path)

    def openings(self, step: int) -> list[Window]:
        """The windows that are warped from their own first frame, as a first chunk is."""
        keys = (key for key in self.footage.indices if self._fits(key, step))
        return [Window(key, step, (key,)) for key in keys]

    def draw(self, random: np.random.Generator) -> Window:
        """The authors' mix. Half are warped from up to WINDOW frames before them, as later chunks
        are; half of those also get one or two frames from inside, as when a place is revisited."""
        step, surveyed = int(random.choice([1, -1])), self.footage.indices
        openings, before = self.openings(step), [k for k in surveyed if self._fits(k + step, step)]
        if random.random() < 0.5 or not before:
            return openings[random.integers(len(openings))]
        photo = before[random.integers(len(before))]
        reach = random.integers(min(WINDOW, photo + 1 if step > 0 else len(self) - photo)) + 1
        keys = [key for key in surveyed[::-step] if 0 <= (photo - key) * step < reach]
        inside = [key for key in surveyed if 0 < (key - photo) * step <= FRAMES]
        count = random.integers(1, 3) * (random.random() < 0.5)
        return Window(photo + step, step, (*keys, *map(int, random.permutation(inside)[:count])))

    def pictures(self, frames: np.ndarray, device: torch.device) -> Tensor:
        each = (self.footage.frames[frame, None].to(device).float() for frame in frames)
        return torch.cat([cover(picture, self.size) for picture in each])

    def history(self, window: Window) -> PseudoHistory:
        cache = Cache(tuple(map(self.view, window.keys)))
        path = self.path[torch.from_numpy(window.frames)].framed(self.size)
        rollout = Rollout(cache, path, None, len(cache.views))
        return PseudoHistory(Rendered(rollout), threshold=THRESHOLD)

    def _fits(self, start: int, step: int) -> bool:
        return all(0 <= frame < len(self) for frame in (start, start + step * (FRAMES - 1)))

    def _view(self, frame: int) -> View:
        size = self.path.size.scaled(self.path.size.cover(self.size))
        image = to_bytes(resize(self.footage.frames[frame].float(), size)).contiguous()
        depth = self.footage.survey.depth[self.footage.indices.index(frame)]
        lens = resize_intrinsics(self.path.intrinsics[frame], self.path.size, size)
        return replace(lift_estimate(image, depth, lens).photo, pose=self.path.poses[frame])
