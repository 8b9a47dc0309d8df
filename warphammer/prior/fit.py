"""Poses any mesh on the photo's object, with no starting guess."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from ..geometry.cache import Cache
from ..geometry.mesh import Mesh
from ..geometry.similarity import Similarity
from ..geometry.subject import find_up
from ..render.triangles import Triangles
from ..tensors import CPU, moved, resize
from .fuse import fuse
from .inflate import inflate
from .refit import FINE, ROUGH, Fit, measure, refit, sights
from .search import starts
from .sight import Samples

STARTS, FINALISTS = 40, 4
STEPS = STARTS + FINALISTS
GOOD_SCORE = 0.62
UPRIGHT = (0, 0.02, 0.01)  # what it is worth that a file's X, Y or Z axis stands upright


@dataclass(frozen=True)
class Nudge:
    """Degrees about the object's centre, a factor, and shifts as shares of its size."""

    turn: float = 0
    tilt: float = 0
    roll: float = 0
    scale: float = 1
    right: float = 0
    up: float = 0
    forward: float = 0

    def after(self, pose: Similarity, points: np.ndarray, up: np.ndarray) -> Similarity:
        low, high = pose(points).min(0), pose(points).max(0)
        right = np.cross([0, 0, 1], up)
        axes = np.stack(
            [right / np.linalg.norm(right), up, np.cross(up, right) / np.linalg.norm(right)]
        )
        shift = np.linalg.norm(high - low) * np.array([self.right, self.up, self.forward]) @ axes
        for axis, degrees in zip(axes, (self.tilt, self.turn, self.roll), strict=True):
            pose = Similarity.about((low + high) / 2, np.radians(degrees) * axis).after(pose)
        return Similarity.about((low + high) / 2, np.zeros(3), self.scale, shift).after(pose)


def fit_mesh(
    cache: Cache,
    mask: Tensor,
    mesh: Mesh,
    nudge: Nudge | None = None,
    on_step: Callable[[int], object] = lambda _: None,
) -> Fit:
    """The pose that best suits the mask, the depth, the colours and any auxiliary views."""
    cache = fuse(cache, mask)
    samples, up = Samples.of(moved(mesh, CPU), FINE[1]), find_up(cache)
    rough, fine, few = sights(cache, ROUGH[0]), sights(cache, FINE[0]), samples.first(ROUGH[1])

    def rank(fit: Fit) -> float:
        return fit.cost - np.dot(UPRIGHT, np.abs(up @ fit.pose.rotation) > 0.9)

    tried: list[Fit] = []
    finalists: list[Fit] = []
    for pose in starts(few, fine[0], STARTS):
        tried.append(refit(few, pose, rough, 10, "shape"))
        on_step(1)
    tried.sort(key=rank)
    while tried and len(finalists) < FINALISTS:
        pose = tried[0].pose
        tried = [fit for fit in tried if fit.pose.degrees_from(pose) > 10]
        finalists.append(refit(samples, pose, fine, 12, "shape"))
        on_step(1)
    # Unstretched, it may turn a little more, if that suits the outline: the surest evidence.
    best = refit(samples, min(finalists, key=rank).pose, fine, 12, "place")
    turned = refit(samples, best.pose, fine, 12)
    if turned.overlap > best.overlap and turned.pose.degrees_from(best.pose) < 10:
        best = turned
    return measure(samples, nudge.after(best.pose, few.points, up), fine) if nudge else best


def posed(cache: Cache, mask: Tensor, mesh: Mesh, fit: Fit) -> Mesh:
    """The mesh in the scene. One with no colours takes those of the nearest inflated surface."""
    mesh = fit.pose.mesh(moved(mesh, CPU))
    if mesh.colours is not None or mesh.texture is not None:
        return mesh
    painted = inflate(cache, mask)
    assert painted.colours is not None
    nearest = KDTree(painted.vertices[::3]).query(mesh.vertices, eps=0.5, workers=-1)[1]
    return replace(mesh, colours=painted.colours[::3][nearest])


def report(fit: Fit) -> str:
    text = f"Fit score {fit.score:.2f}: the mesh and the mask overlap by {fit.overlap:.0%}."
    doubt = " Warning: this mesh may not be the object in the photo. Check the mesh and the mask."
    return text + doubt * (fit.score < GOOD_SCORE)


def overlay(cache: Cache, mask: Tensor, mesh: Mesh) -> Tensor:
    """(H, W, 3): the mesh over the dimmed photo, with the mask's outline in green."""
    photo = fuse(cache, mask).photo
    assert photo.mask is not None
    layer = Triangles(mesh).draw(photo.grid_camera().projections(), photo.grid)
    shown, picture = layer.depth[0] > 0, resize(photo.image, photo.grid) / 255
    relief = torch.stack(torch.gradient(layer.depth[0].clamp_min(1e-20).log())).norm(dim=0)
    light = 0.4 + 0.6 * (1 + (relief * photo.grid_intrinsics[0, 0]) ** 2).rsqrt()
    picture = (layer.colour[0] / 255 * light[..., None]).where(shown[..., None], 0.45 * picture)
    outline = ndimage.morphological_gradient(photo.mask.byte().numpy(), max(photo.grid) // 400 + 2)
    picture[torch.from_numpy(outline > 0)] = torch.tensor([0.1, 1, 0.3])
    return picture
