"""A mesh and a view in the small forms in which they are compared."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ..errors import InputError
from ..geometry.cache import View
from ..geometry.cameras import Size, crop_intrinsics, resize_intrinsics
from ..geometry.depth import resample_inverse
from ..geometry.mesh import Mesh
from ..tensors import fill_nearest, resize
from .outline import surroundings


@dataclass(frozen=True, eq=False)
class Samples:
    """Points spread evenly over a mesh in random order, with normals and any colours (N, 3)."""

    points: np.ndarray
    normals: np.ndarray
    colours: np.ndarray | None

    @classmethod
    def of(cls, mesh: Mesh, count: int) -> "Samples":
        a, b, c = mesh.vertices[mesh.faces].unbind(1)
        normals = torch.linalg.cross((b - a).double(), (c - a).double())
        areas, random = normals.norm(dim=1), np.random.default_rng(0)
        if not areas.sum() > 0:
            raise InputError("The mesh has no area: its faces are all points or lines.")
        faces = torch.from_numpy(random.choice(len(areas), count, p=(areas / areas.sum()).numpy()))
        shares = torch.from_numpy(random.dirichlet(np.ones(3), count)).float()[..., None]

        def mixed(values: torch.Tensor) -> torch.Tensor:
            return (values[mesh.faces[faces]] * shares).sum(1)

        colours = mesh.colours_at(mixed)
        return cls(
            mixed(mesh.vertices).numpy(),
            (normals[faces] / areas[faces, None]).float().numpy(),
            None if colours is None else colours.numpy(),
        )

    def first(self, count: int) -> "Samples":
        colours = None if self.colours is None else self.colours[:count]
        return Samples(self.points[:count], self.normals[:count], colours)


@dataclass(frozen=True, eq=False)
class Sight:
    """The object in one view, on a grid (h, w) about it.

    `distance` is in pixels from the outline, and negative inside; `outward` (2, h, w) is its
    direction in x and y. `depth` is the nearest `known` one.
    """

    depth: np.ndarray
    known: np.ndarray
    colours: np.ndarray
    distance: np.ndarray
    outward: np.ndarray
    intrinsics: np.ndarray
    pose: np.ndarray

    @classmethod
    def of(cls, view: View, side: int) -> "Sight":
        """The object covers about `side` squared pixels."""
        mask, solid = (view.solid if view.mask is None else view.mask).numpy(), view.solid.numpy()
        box = surroundings(mask, max(mask[surroundings(mask, 0)].shape) // 4 + 2)
        mask, known = mask[box], (mask & solid)[box]
        crop = Size(*mask.shape[::-1])
        size = crop.scaled(min(side / mask.sum() ** 0.5, 5 * side / max(crop)))

        def small(values: np.ndarray) -> np.ndarray:
            return resize(torch.from_numpy(np.atleast_3d(values)).float(), size).numpy()

        inward, beyond = (
            ndimage.distance_transform_edt(np.pad(x, 1, "edge")) for x in (mask, ~mask)
        )
        distance = np.where(mask, 0.5 - inward[1:-1, 1:-1], beyond[1:-1, 1:-1] - 0.5)
        distance = small(distance)[..., 0] * size.width / crop.width
        outward = np.stack(np.gradient(ndimage.gaussian_filter(distance, 0.7))[::-1])
        inverse = 1 / fill_nearest(view.depth.numpy()[box], known)
        intrinsics = crop_intrinsics(view.grid_intrinsics, box[1].start, box[0].start)
        return cls(
            1 / resample_inverse(torch.from_numpy(inverse), size).numpy(),
            small(known)[..., 0] > 0.5,
            small(fill_nearest(resize(view.image, view.grid).numpy()[box], mask)) / 255,
            distance,
            outward / (np.hypot(*outward) + 1e-9),
            resize_intrinsics(intrinsics, crop, size).numpy(),
            view.pose.numpy(),
        )


class Splat:
    """Points (N, 3) of the world as a sight sees them. Only those in its frame are kept."""

    def __init__(self, points: np.ndarray, sight: Sight) -> None:
        height, width = sight.depth.shape
        local = (points - sight.pose[:3, 3]) @ sight.pose[:3, :3]
        x, y, z = sight.intrinsics @ local.T
        x, y = x / np.maximum(z, 1e-20), y / np.maximum(z, 1e-20)
        self.index = np.flatnonzero((z > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height))
        self.local, self.xy = local[self.index], np.stack([x[self.index], y[self.index]])
        self.pixel = self.xy[1].astype(int) * width + self.xy[0].astype(int)
        self.shape = height, width
        self.front = self.least(self.local[:, 2], np.arange(len(self.index)))
        covered = np.bincount(self.pixel, minlength=height * width).reshape(self.shape) > 0
        self.covered = ndimage.minimum_filter(ndimage.maximum_filter(covered, 3), 3)

    def least(self, values: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Those `among` the points whose value is the least in their pixel."""
        best = np.full(self.shape[0] * self.shape[1], np.inf, values.dtype)
        np.minimum.at(best, self.pixel[among], values)
        return among[values == best[self.pixel[among]]]

    def read(self, grid: np.ndarray, among: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(grid, self.xy[::-1, among] - 0.5, order=1, mode="nearest")
