"""Finds an upright object's symmetries, which show parts of its hidden side.

A symmetry must map the visible surface onto itself or out of sight: never outside the outline, in
front of what the photo saw, or under the floor. Rough depth passes no such test, and gives nothing.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from ..tensors import fill_nearest
from .front import Front

SAMPLES = 400
NEAR = 0.015  # of the object's size: a point this close to the visible surface is on it
MIN_SUPPORT, MAX_CONFLICT = 0.1, 0.03  # shares of the visible surface

# Parameters (n, 2) to affine maps (n, 3, 4) of points that are centred on the object.
Family = Callable[[np.ndarray], np.ndarray]


def mirrored_depths(front: Front) -> Iterator[np.ndarray]:
    """For each symmetry found, the depth (h, w) of the hidden side where it shows it, else 0.

    The candidates are upright mirrors, the best in each of four ranges of heading, and a half turn.
    """
    evidence = _Evidence(front)
    level, up = front.axes[:2], front.axes[2]

    def mirror(planes: np.ndarray) -> np.ndarray:
        heading, offset = np.pi * planes[:, 0], planes[:, 1:]
        normal = np.stack([np.cos(heading), np.sin(heading)], 1) @ level
        return np.dstack(
            [np.eye(3) - 2 * normal[:, :, None] * normal[:, None], 2 * normal * offset]
        )

    def half_turn(axes: np.ndarray) -> np.ndarray:
        linear = np.tile(2 * np.outer(up, up) - np.eye(3), (len(axes), 1, 1))
        return np.dstack([linear, 2 * axes @ level])

    searches: list[tuple[Family, np.ndarray, np.ndarray]] = [
        (mirror, headings, np.linspace(-0.3, 0.4, 25))
        for headings in (np.arange(4, 36) / 32).reshape(4, 8)
    ]
    searches.append((half_turn, np.linspace(-0.12, 0.12, 7), np.linspace(-0.1, 0.4, 14)))
    for family, *ranges in searches:
        symmetry = _search(evidence, family, np.stack(np.meshgrid(*ranges), -1).reshape(-1, 2))
        if symmetry is not None:
            yield evidence.exits(symmetry)


def _search(evidence: "_Evidence", family: Family, guesses: np.ndarray) -> np.ndarray | None:
    """Refine the best guesses on ever finer grids; the winner's map, if it is good enough."""
    around = np.stack(np.meshgrid([0, -1, 1, -2, 2], [0, -1, 1, -2, 2]), -1).reshape(-1, 2)
    for spacing in (0.01, 0.004, 0):
        support, conflict = evidence.judge(family(guesses))
        best = np.argsort(5 * conflict - support, kind="stable")[:3]
        guesses = (guesses[best, None] + spacing * around).reshape(-1, 2)
    if support[best[0]] < MIN_SUPPORT or conflict[best[0]] > MAX_CONFLICT:
        return None
    return family(guesses[:1])[0]


class _Evidence:
    """The visible surface, centred and scaled to size 1, and tests of where it may be mapped."""

    def __init__(self, front: Front) -> None:
        self.front = front
        grid = front.rays * fill_nearest(front.depth, front.cells)[..., None]
        self.normals = np.cross(*np.gradient(grid, axis=(0, 1)))[front.cells]  # towards the camera
        points = grid[front.cells]
        self.centre = (points.min(0) + points.max(0)) / 2
        self.size = np.linalg.norm(np.ptp(points, axis=0)) + front.cell
        self.points = (points - self.centre) / self.size
        self.sample = self.points[np.random.default_rng(0).integers(len(points), size=SAMPLES)]
        self.outside = ndimage.distance_transform_edt(~front.cells) * front.cell / self.size
        self.nearest = ndimage.minimum_filter(grid[..., 2], 3)
        self.voxels = np.zeros((2 * int(0.6 / NEAR * 2) + 1,) * 3, bool)
        self.voxels[self._voxel(self.points)] = True
        self.voxels = ndimage.binary_dilation(self.voxels, iterations=2)

    def judge(self, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each map, the shares of the surface that land on it and that land in conflict."""
        moved = self.sample @ maps[:, :, :3].swapaxes(1, 2) + maps[:, None, :, 3]
        world = moved * self.size + self.centre
        cell, beyond = self._cell(world)
        error = np.maximum(
            self.outside[cell] + beyond, (self.nearest[cell] - world[..., 2]) / self.size
        )
        if self.front.ground is not None:
            error = np.maximum(error, -self.front.ground.height(world) / self.size - NEAR)
        return self.voxels[self._voxel(moved)].mean(1), np.clip(error / NEAR - 0.3, 0, 1).mean(1)

    def exits(self, symmetry: np.ndarray) -> np.ndarray:
        """Depth (h, w) of the mapped surface where it faces away from the camera."""
        world = (self.points @ symmetry[:, :3].T + symmetry[:, 3]) * self.size + self.centre
        world = world[((self.normals @ symmetry[:, :3].T) * world).sum(1) > 0]
        depth = np.zeros_like(self.front.depth)
        np.maximum.at(depth, self._cell(world)[0], world[:, 2])
        return depth

    def _cell(self, world: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """The (row, column) nearest to where points are seen, and how far off the grid they are."""
        seen = world @ self.front.intrinsics.numpy().T
        place = (seen[..., :2] / seen[..., 2:].clip(1e-9)).clip(-1e6, 1e6)[..., ::-1]
        cell = place.astype(int).clip(0, np.array(self.front.cells.shape) - 1)
        beyond = (np.abs(place - cell - 0.5) - 0.5).max(-1).clip(0) * self.front.cell / self.size
        return (cell[..., 0], cell[..., 1]), beyond

    def _voxel(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        side = len(self.voxels)
        return tuple(
            np.moveaxis((points * 2 / NEAR + side / 2).astype(int).clip(0, side - 1), -1, 0)
        )
