"""What GEN3C is told of a warp, and how its chunks make a long clip."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...backbones import FORMATS, check_fit
from ...errors import InputError
from ...geometry.cameras import CameraPath
from ...limits import check_memory
from ...render.compose import FLOAT_BYTES, Buffer, compose
from ...render.encoding import Encoding
from ...render.warp import Warp
from ...rollout import Lifter, Rollout
from ...tensors import CPU, allocate
from .weights import CHANNELS, MAX_ROWS

NATIVE = FORMATS["GEN3C"]
FRAMES, TIME, PATCH = NATIVE.frames, 8, 16  # of a chunk; frames to a latent; pixels to a token
PAPER = Encoding("depth", "depth", "paper")

Encoder = Callable[[Tensor], Tensor]  # frames (T, H, W, 3) in 0..1 to latents (1, C, t, h, w)


@dataclass(frozen=True, eq=False)
class Guide:
    """The `start` latent, with zeros after its first frame, and both `buffers` (1, 64, t, h, w)."""

    start: Tensor
    buffers: Tensor


def check_path(path: CameraPath) -> None:
    check_fit(path, "GEN3C", PATCH, TIME)
    if max(path.size) > MAX_ROWS * PATCH:
        raise InputError(f"GEN3C cannot make a side above {MAX_ROWS * PATCH} pixels.")
    if path.size != NATIVE.size or len(path) < FRAMES:
        logging.warning("WarpHammer: GEN3C was trained on 121 frames of 1280x704 only.")


def guide(warp: Warp, encode: Encoder, start: Tensor | None = None) -> Guide:
    """`start` (H, W, 3) is the first frame, if that is not the warp's own."""
    if len(warp) > FRAMES:
        raise InputError(f"GEN3C makes {FRAMES} frames at a time. For more, use GEN3C Sampler.")
    layout = (warp.encoding or PAPER).layout
    second = layout != "fused" and (warp.aux or (layout == "split" and warp.prior))
    buffers: tuple[Buffer, ...] = ("first", "second") if second else ("first",)
    latents = []
    for buffer in buffers:
        images, masks = compose(warp, PAPER, buffer=buffer)
        start = images[0].clone() if start is None else start
        latents += [encode(images), encode(masks[..., None].expand_as(images))]
        del images, masks
    assert start is not None
    # An absent buffer is zeros, which is not what a black video encodes to.
    absent = CHANNELS * (4 - len(latents))
    first = F.pad(encode(start[None]), (0, 0, 0, 0, 0, latents[0].shape[2] - 1))
    return Guide(first, F.pad(torch.cat(latents, 1), (0, 0, 0, 0, 0, 0, 0, absent)))


def chunk_starts(frames: int) -> range:
    """Each chunk begins with the last frame of the one before."""
    return range(0, max(1, frames - 1), FRAMES - 1)


def long_clip(
    warp: Warp,
    device: Callable[[], torch.device],
    encode: Encoder,
    generate: Callable[[Guide, int], Tensor],
    lift: Lifter | None = None,
) -> Tensor:
    """Frames (T, H, W, 3). `generate` makes a chunk's from its guide and its number.

    `device` makes room to draw. With `lift`, each chunk's last frame grows the cache.
    """
    total, (width, height) = len(warp), warp.path.size
    check_memory(total + 3 * min(total, FRAMES), warp.path.size, FLOAT_BYTES, CPU)
    frames, rollout = allocate((total, height, width, 3), torch.float32, CPU), Rollout.of(warp)
    for number, start in enumerate(chunk_starts(total)):
        end = min(start + FRAMES, total)
        if total > FRAMES:  # a short last chunk holds its last camera, to keep the native length
            warp = rollout.warp(torch.arange(start, start + FRAMES).clamp_max(end - 1), device())
        made = generate(guide(warp, encode, frames[start] if start else None), number)
        frames[start + bool(start) : end] = made[bool(start) : end - start]
        del made
        if lift and end < total:
            rollout = rollout.after(end - 1, frames[end - 1], lift)
    return frames
