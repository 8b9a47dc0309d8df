"""A film clip's cameras and depth."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .errors import InputError
from .geometry.cameras import CameraPath, Size, crop_intrinsics, resize_intrinsics
from .geometry.editing import sampled
from .geometry.recording import Recording
from .geometry.survey import Survey
from .limits import check_frames
from .models.vit import PATCH, SIDE
from .tensors import resize

SURVEYED = 100  # frames, by default
MAX_SURVEYED = 400


@dataclass(frozen=True, eq=False)
class Footage:
    """`frames` (T, H, W, 3) in 0..1, and a `survey` of those at `indices`, both ends too."""

    frames: Tensor
    survey: Survey
    indices: list[int]

    def path(self) -> CameraPath:
        """A camera for every frame, in the frames' own pixels."""
        path, size = self.survey.path(), Size.of(self.frames[0])
        path = replace(
            path, intrinsics=resize_intrinsics(path.intrinsics, path.size, size), size=size
        )
        return sampled(path, np.array(self.indices), np.arange(len(self.frames)))

    def recording(self) -> Recording:
        path = self.path()
        return Recording(path.poses, path.intrinsics, path.size, depth=path.depth)


def survey_clip(
    frames: Tensor, model: Callable[[Tensor], Survey], limit: int = SURVEYED
) -> Footage:
    """At most `limit` frames, evenly spread, go through VGGT together."""
    check_frames(len(frames))
    if len(frames) < 2:
        raise InputError("A camera move needs at least two frames. Connect a clip.")
    own = Size.of(frames[0])
    size = own.scaled(SIDE / max(own), PATCH)
    indices = np.linspace(0, len(frames) - 1, min(limit, len(frames))).round().astype(int).tolist()
    white = 255 if frames.dtype == torch.uint8 else 1
    small = torch.stack([resize(frames[index].float(), size) for index in indices]) / white
    # The model misjudges upright pictures, so they are made square with white.
    left, spare = (SIDE - size.width) // 2, SIDE - size.width
    survey = model(F.pad(small, (0, 0, left, spare - left), value=1))
    depth, confidence = (
        each[:, :, left : left + size.width] for each in (survey.depth, survey.confidence)
    )
    return Footage(
        frames,
        Survey(depth, confidence, survey.poses, crop_intrinsics(survey.intrinsics, left, 0)),
        indices,
    )
