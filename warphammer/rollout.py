"""Long videos for any backbone: after each chunk, its last frame grows the cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from .geometry.cache import Cache, View
from .geometry.cameras import CameraPath
from .render.compose import flatten
from .render.encoding import Encoding
from .render.warp import Warp, render_warp
from .tensors import CPU, to_bytes

Lifter = Callable[[Tensor, Tensor], Cache]  # a frame (H, W, 3) uint8 and its intrinsics

MAX_KEYFRAMES = 12  # the oldest gives way; the photo's own views stay
MIN_OVERLAP = 0.005  # of the frame, for a scale to be taken from it
AGREEMENT = 0.15  # two depths are of one surface while their logarithms are this close
SKY = 300  # times the photo's median depth; the renderer's backdrop lies beyond


@dataclass(frozen=True, eq=False)
class Rollout:
    """A warp that is drawn a chunk at a time. The cache's first `own` views are the user's."""

    cache: Cache
    path: CameraPath
    encoding: Encoding | None
    own: int

    @classmethod
    def of(cls, warp: Warp) -> "Rollout":
        return cls(warp.cache.to(CPU), warp.path, warp.encoding, len(warp.cache.views))

    def warp(self, frames: slice | Tensor, device: torch.device, home: torch.device = CPU) -> Warp:
        """These frames, drawn on `device` and kept on `home`."""
        drawn = render_warp(self.cache.to(home), self.path[frames], device=device)
        return replace(drawn, encoding=self.encoding)

    def after(self, index: int, frame: Tensor, lift: Lifter) -> "Rollout":
        """With the generated `frame` (H, W, 3) in 0..1 at that index added."""
        camera = self.path[index : index + 1]
        return replace(self, cache=grown(self.cache, self.own, to_bytes(frame), camera, lift))


def grown(cache: Cache, own: int, frame: Tensor, camera: CameraPath, lift: Lifter) -> Cache:
    """The cache with a keyframe from a generated `frame`. Its first `own` views are the user's.

    A keyframe holds only what was not known: the holes, and the look of the prior's guessed side.
    So a place keeps the look that it first had.
    """
    view = lift(frame, camera.intrinsics[0]).photo
    warp = render_warp(cache, replace(view, pose=camera.poses[0]).grid_camera())
    flat = flatten(warp)
    known, typical = flat.depth[0], cache.photo.median_depth
    depth = view.depth * _correction(view, known, known < SKY * typical, cache.views[-1])

    guessed = (known > 0) & (known != warp.photo.depth[0])
    on_prior = guessed & ((depth / known).log().abs() < AGREEMENT)
    holes = torch.from_numpy(ndimage.binary_dilation((known == 0).numpy(), iterations=2))
    view = replace(view, depth=known.where(on_prior, depth), pose=camera.poses[0], mask=on_prior)
    new = on_prior | (holes & ~guessed & ~_seen_through(view, cache.views))
    if not (new & view.solid).any():
        return cache
    view = replace(view, depth=view.depth.where(new, 0), mask=on_prior if on_prior.any() else None)
    keyframes = (*cache.views[own:], view)[-MAX_KEYFRAMES:]
    return replace(cache, views=(*cache.views[:own], *keyframes))


def _correction(view: View, known: Tensor, near: Tensor, latest: View) -> Tensor:
    """The factor that takes estimated depth to the cache's scale, and makes the two meet."""
    shared = view.solid & (known > 0) & near
    if shared.float().mean() < MIN_OVERLAP:
        return torch.tensor(latest.median_depth / view.median_depth)
    error = (known / view.depth).log()
    scale = error[shared].median()
    trusted = shared & ((error - scale).abs() < 2 * AGREEMENT)
    parts = torch.stack([(error - scale).where(trusted, 0), trusted.float()]).numpy()
    reach = max(3, max(known.shape) // 12)
    for _ in range(3):  # nearly a Gaussian
        parts = ndimage.uniform_filter(parts, (1, reach, reach))
    return (scale + torch.from_numpy(parts[0] / (parts[1] + np.float32(0.01)))).exp()


def _seen_through(view: View, others: tuple[View, ...]) -> Tensor:
    """(h, w): the points of `view` in space that another view saw to be empty."""
    found = torch.zeros_like(view.solid)
    for other in others:
        z, inside, pixel = other.locate(view.world_points())
        found |= inside & (z < 0.95 * other.depth[pixel])
    return found
