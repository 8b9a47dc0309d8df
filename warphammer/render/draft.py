"""The draft video: a warp with its holes filled smoothly. It invents no detail."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ..geometry.cache import Cache
from ..geometry.cameras import pixel_rays, resize_intrinsics
from ..geometry.subject import find_up
from ..limits import check_memory
from ..tensors import allocate, moved, resize
from .compose import flatten
from .warp import Progress, Warp, batches, drawing_device

BANDS = 90  # of elevation, from straight down to straight up
COARSEST = 8  # cells on the shorter side; past their reach a hole takes the backdrop's colour


def draft_video(
    warp: Warp, device: torch.device | None = None, on_frames: Progress | None = None
) -> Tensor:
    """The whole draft (T, H, W, 3), float32 in 0..1, on the warp's device."""
    check_memory(len(warp), warp.path.size, 12, warp.device)
    images, done = allocate((*warp.photo.depth.shape, 3), torch.float32, warp.device), 0
    for run in draft_frames(warp, device):
        images[done : done + len(run)].copy_(run.to(warp.device)).div_(255)
        done += len(run)
        if on_frames:
            on_frames(len(run))
    return images


def draft_frames(warp: Warp, device: torch.device | None = None) -> Iterator[Tensor]:
    """The draft as runs of frames (n, H, W, 3) uint8, made on `device`."""
    device = drawing_device(device or warp.device)
    up = torch.from_numpy(find_up(warp.cache)).float()
    bands = _band_colours(warp.cache, up).to(device)
    size = warp.path.size
    coarse = size.within(64 * 64)
    for frames in batches(len(warp), size.pixels, device):
        flat = moved(flatten(warp, frames), device)
        assert flat.object is not None
        intrinsics = resize_intrinsics(warp.path.intrinsics[frames].cpu(), size, coarse)
        upward = up @ warp.path.poses[frames, :3, :3].cpu()
        backdrop = bands[_band(pixel_rays(coarse, intrinsics), upward[:, None, None]).to(device)]

        # The object is left out of the fill, or it would glow into the holes around it.
        valid = flat.depth > 0
        scene = (valid & ~flat.object)[:, None].float()
        known = torch.cat([flat.colour.permute(0, 3, 1, 2) * scene, scene], 1).contiguous()
        filled = _fill(F.avg_pool2d(known, 2, ceil_mode=True), backdrop.permute(0, 3, 1, 2))
        filled = _stretch(filled, known).add_(0.5).to(torch.uint8)
        yield flat.colour.where(valid[..., None], torch.stack(filled.unbind(1), -1))


def _fill(known: Tensor, backdrop: Tensor) -> Tensor:
    """Colours (n, 3, h, w) everywhere, from (n, 4, h, w) colours times weight, and weight."""
    if min(known.shape[2:]) < 2 * COARSEST:
        below, gain = backdrop, 1.0
    else:
        below, gain = _fill(F.avg_pool2d(known, 3, 2, 1, count_include_pad=False), backdrop), 2.0
    weight = known[:, 3:]
    return _stretch(below, known).lerp(
        known[:, :3] / weight.clamp_min(1e-6), (gain * weight).clamp_max(1)
    )


def _stretch(colours: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(colours.contiguous(), like.shape[2:], mode="bilinear")


def _band_colours(cache: Cache, up: Tensor) -> Tensor:
    """(BANDS, 3): the photo's mean background colour at each elevation.

    Painted all round the scene, this keeps ground below and sky above, and holds still.
    """
    photo = moved(cache.photo, "cpu")
    size = photo.size.within(160 * 160)
    colours = resize(photo.image, size).flatten(0, 1).float()
    weight = torch.ones(size.pixels)
    if photo.mask is not None:
        weight -= 0.9999 * (resize(photo.mask.float()[..., None], size).flatten() > 0)
    band = _band(pixel_rays(size, resize_intrinsics(photo.intrinsics, photo.size, size)), up)
    sums = torch.zeros(BANDS, 4).index_add_(
        0, band.flatten(), F.pad(colours, (0, 1), value=1) * weight[:, None]
    )
    # A narrow blur where the photo has something to say, and a wide one beyond.
    blurs = [ndimage.gaussian_filter1d(sums.double().numpy(), width, 0) for width in (1.5, 5, 25)]
    blurred = np.average(blurs, 0, (1, 0.01, 1e-4))
    return torch.from_numpy(np.float32(blurred[:, :3] / blurred[:, 3:]))


def _band(rays: Tensor, up: Tensor) -> Tensor:
    elevation = (F.normalize(rays, dim=-1) * up).sum(-1).clamp(-1, 1).asin()
    return ((elevation / torch.pi + 0.5) * BANDS).long().clamp(0, BANDS - 1)
