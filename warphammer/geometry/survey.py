"""What a multi-view model says of some pictures, whichever model it is."""

from dataclasses import dataclass

from torch import Tensor

from ..errors import InputError
from .cameras import CameraPath, Size, check_intrinsics, check_poses


@dataclass(frozen=True, eq=False)
class Survey:
    """z-`depth` and `confidence` (S, H, W), `poses` and `intrinsics`, at any one scale.

    Confidence is at least 1, and is only compared within a picture.
    """

    depth: Tensor
    confidence: Tensor
    poses: Tensor
    intrinsics: Tensor

    def __post_init__(self) -> None:
        if {len(each) for each in vars(self).values()} != {len(self)}:
            raise InputError("The geometry has not one depth map and one camera for each picture.")
        check_poses(self.poses)
        check_intrinsics(self.intrinsics)

    def __len__(self) -> int:
        return len(self.depth)

    @property
    def size(self) -> Size:
        return Size.of(self.depth[0])

    def path(self) -> CameraPath:
        """The cameras from the first one's point of view. A lens that barely changes is held."""
        poses, depth = self.poses[0].double().inverse() @ self.poses.double(), self.depth[0]
        focal, lenses = self.intrinsics[:, 0, 0], self.intrinsics
        if focal.quantile(0.9) < 1.1 * focal.quantile(0.1):
            lenses = lenses.quantile(0.5, 0).expand_as(lenses)
        median = float(depth[depth.isfinite() & (depth > 0)].median())
        return CameraPath(poses.float(), lenses, self.size, depth=median)
