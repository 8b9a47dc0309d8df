"""The visible side of an object, as inflation sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from ..geometry.cameras import Size, pixel_rays
from ..geometry.ground import Ground
from ..geometry.subject import CAMERA_UP


@dataclass(frozen=True, eq=False)
class Front:
    """The object's visible side on a small grid: `depth` and `cells` (h, w), and the `ground`.

    `cut` says whether the photo's frame cuts it at the top, bottom, left and right.
    """

    depth: np.ndarray
    cells: np.ndarray
    intrinsics: Tensor
    ground: Ground | None
    cut: tuple[bool, bool, bool, bool]

    @cached_property
    def rays(self) -> np.ndarray:
        return pixel_rays(Size(*self.cells.shape[::-1]), self.intrinsics).double().numpy()

    @cached_property
    def cell(self) -> float:
        """The width of one cell in the scene."""
        return float(np.median(self.depth[self.cells]) / float(self.intrinsics[0, 0]))

    @cached_property
    def axes(self) -> np.ndarray:
        """Rows: level to the right, level away from the camera, and up."""
        up = CAMERA_UP if self.ground is None else self.ground.up
        right = np.cross(self.rays[self.cells].mean(0), up)
        right /= np.linalg.norm(right)
        return np.stack([right, np.cross(up, right), up])
