"""What a camera move is about: the object's centre, and which way is up."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .cache import Cache
from .ground import ROUGH, find_ground

CAMERA_UP = np.array([0.0, -1.0, 0.0])
SAMPLES = 20_000


@dataclass(frozen=True, eq=False)
class Subject:
    """A `pivot` and a unit `up` vector, in the world."""

    pivot: np.ndarray
    up: np.ndarray


def find_up(cache: Cache) -> np.ndarray:
    """The ground's normal or, with no ground in sight, the camera's own up."""
    ground = find_ground(cache.photo)
    if ground is None:
        return CAMERA_UP
    # On rough depth, a sideways lean is likelier to be the model's error than the photographer's.
    up = ground.up * [1 / (1 + (ground.roughness / ROUGH) ** 4), 1, 1]
    return up / np.linalg.norm(up)


def find_subject(cache: Cache) -> Subject:
    """Pivot on the object, or else on the middle of the picture; be level with any ground."""
    up = find_up(cache)
    points = object_points(cache).numpy().astype(np.float64)
    if not len(points):
        depth = cache.photo.depth.cpu()
        height, width = depth.shape
        middle = depth[height // 3 : height - height // 3, width // 3 : width - width // 3]
        seen = middle[middle.isfinite() & (middle > 0)]
        seen = seen if len(seen) else depth[cache.photo.solid.cpu()]
        distance = np.quantile(seen.numpy(), 0.3)  # the subject is nearer than what surrounds it
        return Subject(np.array([0, 0, distance], np.float64), up)

    # The middle of the object's box, averaged over the box's headings so that none is favoured.
    right = np.cross([0, 0, 1], up)
    right /= np.linalg.norm(right)
    angles = np.linspace(0, np.pi, 8, endpoint=False)[:, None]
    axes = np.vstack([np.cos(angles) * right + np.sin(angles) * np.cross(up, right), up])
    middles = np.quantile(points @ axes.T, [0.005, 0.995], axis=0).mean(0)
    return Subject(np.linalg.lstsq(axes, middles, rcond=None)[0], up)


def picked_point(cache: Cache, place: tuple[float, float]) -> np.ndarray:
    """The surface nearest to a `place` in the photo, given as shares of its width and height."""
    photo = cache.photo
    solid = photo.solid.cpu().nonzero()
    wanted = torch.tensor(place[::-1]) * torch.tensor(photo.depth.shape) - 0.5
    row, column = solid[(solid - wanted).square().sum(1).argmin()]
    return photo.points()[row, column].cpu().double().numpy()


def object_points(cache: Cache) -> Tensor:
    """A sample (N, 3) of all that is known of the object, on the CPU. It may be empty."""
    parts = [torch.empty(0, 3)]
    views = [(view, view.solid) for view in cache.aux]
    if cache.mesh is not None:
        parts.append(cache.mesh.vertices)
    elif cache.photo.mask is not None:
        views.append((cache.photo, cache.photo.mask & cache.photo.solid))
    parts += [view.world_points()[where] for view, where in views]
    return torch.cat([part[:: len(part) // SAMPLES + 1].cpu() for part in parts])


def bounding_sphere(cache: Cache) -> tuple[Tensor, float]:
    """The centre and radius of a sphere about the object, which must exist."""
    points = object_points(cache)
    centre = (points.amin(0) + points.amax(0)) / 2
    return centre, float((points - centre).norm(dim=1).max())
