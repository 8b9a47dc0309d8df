"""Pseudo-history: a warp, cut into chunks and packed where Helios expects its own past."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import InputError
from ...geometry.cameras import Size
from ...limits import check_frames
from ...render.compose import compose
from ...render.encoding import Encoding
from ...render.warp import Warp, drawing_device
from ...rollout import Rollout
from ...tensors import cover
from ..wan_vae import SPACE, TIME, WanCodec
from .tokens import PATCHES, Group, kept

FRAMES, LATENTS = 33, 9  # of a chunk
LONG, MID = 16, 2  # latents of history; one more is short
WINDOW = LONG + MID + 1
TARGET_TIMES = list(range(1 + WINDOW, 1 + WINDOW + LATENTS))
MULTIPLE, NATIVE_PIXELS, MAX_PIXELS = 64, 640 * 384, 1280 * 768
HISTORY_NOISE = (0.111, 0.135)
DRAWING_BYTES = 150  # for each pixel of a chunk


def fitting_size(size: Size) -> Size:
    """`size` if Helios can make it, and else the nearest shape of the area that it knows best."""
    if size.width % MULTIPLE == size.height % MULTIPLE == 0 and size.pixels <= MAX_PIXELS:
        return size
    return size.scaled((NATIVE_PIXELS / size.pixels) ** 0.5, MULTIPLE)


@dataclass(frozen=True, eq=False)
class Rendered:
    """Our own warp, drawn anew for each chunk, so that its cache can grow."""

    rollout: Rollout

    @classmethod
    def of(cls, warp: Warp) -> "Rendered":
        encoding = replace(warp.encoding or Encoding(), layout="fused")  # Helios has one buffer
        path = warp.path.framed(fitting_size(warp.path.size))
        return cls(replace(Rollout.of(warp), path=path, encoding=encoding))

    def __len__(self) -> int:
        return len(self.rollout.path)

    def pictures(self, frames: slice, device: torch.device) -> tuple[Tensor, Tensor]:
        photo = self.rollout.cache.photo.image
        red, green, blue = (photo[::4, ::4].float().mean((0, 1)) / 255).tolist()
        warp = self.rollout.warp(frames, device, drawing_device(device))
        return compose(warp, holes=(red, green, blue))


@dataclass(frozen=True, eq=False)
class Given:
    """Anyone's warp: `images` (T, H, W, 3) in 0..1, and `masks` (T or 1, h, w), 1 where visible.

    With `fill`, holes take the first frame's mean colour, as they did in training.
    """

    images: Tensor
    masks: Tensor
    fill: bool = True

    def __post_init__(self) -> None:
        check_frames(len(self.images))
        if len(self.masks) not in (1, len(self.images)):
            raise InputError(f"There are {len(self.images)} images but {len(self.masks)} masks.")
        if not self.masks[0].float().mean() > 0.25:
            raise InputError(
                "The mask hides most of the first frame, which is the photo. It must be white "
                "where the warp is visible: try Invert Mask."
            )

    def __len__(self) -> int:
        return len(self.images)

    def pictures(self, frames: slice, device: torch.device) -> tuple[Tensor, Tensor]:
        own = Size.of(self.images[0])
        size, masks = fitting_size(own), self.masks.expand(len(self), -1, -1)[frames, None]
        masks = F.interpolate(masks.to(device).float(), own[::-1], mode="bilinear")[:, 0, ..., None]
        images = self.images[frames].to(device).float()
        if self.fill:
            images = images.where(masks > 0, self.images[0].float().mean((0, 1)).to(device))
        return cover(images, size), cover(masks, size)[..., 0]


@dataclass(frozen=True, eq=False)
class PseudoHistory:
    """A `warp`, and how to pack it. The switches are the paper's ablations and its efficient mode.

    `align` gives the warp the target's own times. `drop` removes tokens that are less visible than
    `threshold`. `efficient` packs the warp as mid-range history, with an eighth of the tokens.
    """

    warp: Rendered | Given
    align: bool = True
    drop: bool = True
    efficient: bool = False
    threshold: float = 0.1

    @property
    def target_times(self) -> list[int]:
        return [time + LATENTS * (not self.align) for time in TARGET_TIMES]

    def chunk(self, start: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """FRAMES pictures from `start` on, and each latent's visibility (LATENTS, h, w) on the CPU.

        Past the warp's end its last picture is held, and is invisible.
        """
        images, masks = self.warp.pictures(slice(start, start + FRAMES), device)
        index = torch.arange(FRAMES).clamp_max(len(images) - 1)
        shape = masks.shape[1] // SPACE, masks.shape[2] // SPACE
        visible = F.interpolate(masks[index[::TIME], None], shape, mode="bilinear")[:, 0].cpu()
        visible[1 + (len(images) + TIME - 2) // TIME :] = 0
        return images if len(images) == FRAMES else images[index], visible.clamp(0, 1)

    def groups(
        self, prefix: Tensor, window: Tensor, filled: int, latents: Tensor, visible: Tensor
    ) -> list[Group]:
        """Stage 0's history: the last `filled` of the `window` are real; the warp joins them."""
        seen = (torch.arange(1 + WINDOW) > WINDOW - filled) | (torch.arange(1 + WINDOW) == 0)
        packed = []
        for group in plain_groups(prefix, window):
            sight = seen[group.times].float()[:, None, None].expand(-1, *visible.shape[1:])
            if group.patch == self._patch:
                joined = torch.cat([group.latents, latents], 1)
                group = Group(group.patch, joined, group.times + TARGET_TIMES)
                sight = torch.cat([sight, visible])
            packed.append(replace(group, keep=self._kept(sight, group.patch)))
        return packed

    def previews(self, device: torch.device) -> Iterator[Tensor]:
        """For each chunk, a picture (n, H, W, 3) for each latent, red where tokens are dropped."""
        for start in range(0, len(self.warp), FRAMES):
            images, visible = self.chunk(start, device)
            images = images[: min(FRAMES, len(self.warp) - start) + TIME - 1 : TIME].cpu()
            keep = self._kept(visible, self._patch)  # the latents before it fill whole cells
            for axis, (side, unit) in enumerate(
                zip(PATCHES[self._patch], (1, SPACE, SPACE), strict=True)
            ):
                keep = keep.repeat_interleave(side * unit, axis)
            yield images.where(
                keep[: len(images), ..., None], images * 0.4 + torch.tensor([0.5, 0, 0])
            )

    @property
    def _patch(self) -> str:
        return "patch_mid" if self.efficient else "patch_short"

    def _kept(self, visible: Tensor, patch: str) -> Tensor:
        return kept(visible, patch, self.threshold * self.drop)


def plain_groups(prefix: Tensor, window: Tensor) -> list[Group]:
    """Helios's own history: the photo's latent (C, 1, h, w) and the last WINDOW latents."""
    long, mid, short = window.split([LONG, MID, 1], 1)
    return [
        Group("patch_long", long, list(range(1, 1 + LONG))),
        Group("patch_mid", mid, list(range(1 + LONG, WINDOW))),
        Group("patch_short", torch.cat([prefix, short], 1), [0, WINDOW]),
    ]


def held_still(codec: WanCodec, photo: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the last latent of a chunk that shows only the photo (H, W, 3). They differ."""
    clip = codec.encode(photo.expand(FRAMES, -1, -1, -1))
    return clip[:, :1].clone(), clip[:, -1:].clone()


def noised(latents: Tensor, generator: torch.Generator) -> Tensor:
    """History as Helios was trained to see it: each latent with its own light noise."""
    low, high = HISTORY_NOISE
    share = low + (high - low) * torch.rand(latents.shape[1], 1, 1, generator=generator)
    noise = torch.randn(latents.shape, generator=generator)
    return latents.lerp(noise.to(latents.device), share.to(latents.device))
