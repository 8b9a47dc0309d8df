"""Scores a clip, frame by frame, on whatever there is to compare it with."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Size
from ..models.dino import GRID, Dino
from ..models.sam import Sam
from ..prior.segment import segment
from ..tensors import cover, to_bytes
from . import poses
from .displacement import displacement_error, patches
from .perceptual import Perceptual
from .pictures import likeness
from .scores import Scores
from .tracking import Tracker

WORKING_BYTES = 4 * 1024**3
PIXELS = 8_000_000  # compared at once


@dataclass(frozen=True, eq=False)
class Evidence:
    """The generated `frames` (T, H, W, 3), in bytes or 0..1, and the `wanted` poses (T, 4, 4).

    `found` are the poses that the frames show. `guide` is the warp's colours and its covered
    pixels (T, h, w). `truth` is like `frames`. `masks` (T or 1, h, w) are white on the true object.
    """

    frames: Tensor
    wanted: Tensor
    found: Tensor | None = None
    guide: tuple[Tensor, Tensor] | None = None
    truth: Tensor | None = None
    masks: Tensor | None = None

    def __post_init__(self) -> None:
        counts = {
            "the requested path": self.wanted,
            "the move that was found": self.found,
            "the warp": self.guide and self.guide[0],
            "the true video": self.truth,
            "the mask": None if self.masks is None or len(self.masks) == 1 else self.masks,
        }
        for name, each in counts.items():
            if each is not None and len(each) != len(self.frames):
                raise InputError(f"The video has {len(self.frames)} frames and {name} {len(each)}.")
        if self.found is None and self.guide is None and self.truth is None:
            raise InputError(
                "There is nothing to compare: give the warp, the video's own cameras, or true "
                "frames."
            )


@dataclass(frozen=True, eq=False)
class Scorer:
    """The models are on `device`. E_disp needs `sam`, `dino` and true frames."""

    device: torch.device
    sam: Sam | None = None
    dino: Dino | None = None
    perceptual: Perceptual | None = None
    on_frames: Callable[[int], object] = lambda _: None

    @torch.no_grad()
    def __call__(self, given: Evidence) -> Scores:
        wanted = given.wanted.cpu().numpy()
        series = {} if given.guide is None and given.truth is None else self._pictures(given)
        if given.found is not None:
            found = given.found.cpu().numpy()
            series["E_euler"] = poses.euler_error(found, wanted)
            series["RotErr"] = poses.rotation_error(found, wanted)
            if (travel := poses.translation_error(found, wanted)) is not None:
                series["TransErr"] = travel
            if "E_disp" in series:
                series["OrbErr"] = (series["E_euler"] + series["E_disp"]) / 2
        return Scores(poses.swept(wanted), series)

    def _pictures(self, given: Evidence) -> dict[str, np.ndarray]:
        count, size = len(given.frames), Size.of(given.frames[0]).within(PIXELS)
        if min(size) < 16:
            raise InputError(f"The video is {size.width}x{size.height}: too small to score.")
        # The object moves little within a sixteenth of the clip, so those frames share a prompt.
        step, parts = max(1, min(8, count // 16, PIXELS // size.pixels)), defaultdict(list)
        trackers = self._trackers(given, size)
        for start in range(0, count, step):
            some = slice(start, start + step)
            for name, values in self._compare(given, some, size, trackers).items():
                parts[name].append(values)
            self.on_frames(len(given.frames[some]))
        return {name: torch.cat(each).cpu().double().numpy() for name, each in parts.items()}

    def _trackers(self, given: Evidence, size: Size) -> tuple[Tracker, ...]:
        """For the generated and the true frames."""
        if self.sam is None or given.truth is None:
            return ()
        if given.masks is None:
            photo = self._fitted(given.truth[:1], size)[0].permute(1, 2, 0)
            first = segment(self.sam, to_bytes(photo))
        else:
            first = self._mask(given.masks[:1], size)[0]
        if not first.any():
            raise InputError("No object is found in the first true frame. Give its mask.")
        return Tracker(self.sam, first), Tracker(self.sam, first)

    def _compare(
        self, given: Evidence, some: slice, size: Size, trackers: tuple[Tracker, ...]
    ) -> dict[str, Tensor]:
        made, regions = self._fitted(given.frames[some], size), {}
        found: dict[str, Tensor] = {}
        if given.guide is not None:
            colours, covered = (each[some] for each in given.guide)
            regions["visible"] = self._mask(covered, size, 0.999)
            found |= likeness(made, self._fitted(colours, size), {"warp": regions["visible"]})
        if given.truth is None:
            return found
        true = self._fitted(given.truth[some], size)
        regions["frame"] = torch.ones_like(true[:, 0], dtype=torch.bool)
        if given.masks is not None and len(given.masks) == len(given.frames):
            regions["object"] = self._mask(given.masks[some], size)
        elif trackers:
            regions["object"] = trackers[1](true)
        if trackers and self.dino is not None:
            masks = (patches(each, GRID) for each in (regions["object"], trackers[0](made)))
            found["E_disp"] = displacement_error(self.dino(true), self.dino(made), *masks)
        if self.perceptual is not None:
            found |= self.perceptual(made, true, regions.get("object", regions["frame"]))
        return found | likeness(made, true, regions)

    def _fitted(self, pictures: Tensor, size: Size) -> Tensor:
        """(n, C, H, W) in 0..1 on the device, cropped as a video model crops its photo."""
        scale = 255 if pictures.dtype == torch.uint8 else 1
        fitted = cover(pictures.to(self.device).float() / scale, size)
        return fitted.permute(0, 3, 1, 2).clamp(0, 1).contiguous()

    def _mask(self, masks: Tensor, size: Size, least: float = 0.5) -> Tensor:
        return self._fitted(masks[..., None], size)[:, 0] >= least
