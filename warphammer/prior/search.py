"""Starting poses for a mesh, from thumbnails of it seen from every side."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..geometry.cameras import Size, pixel_rays
from ..geometry.similarity import Similarity
from .sight import Samples, Sight

DIRECTIONS, ROLLS, SIDE = 300, 24, 32
APART = np.radians(22)  # between any two starts


@dataclass(frozen=True, eq=False)
class Thumbnails:
    """B pictures of SIDE squared pixels, each centred on its silhouette and scaled to its spread.

    `features` (B, pixels, 4) are depth and colour about their means, and 0 off the `covered` part.
    The silhouette's centre is the point `anchor`, and its spread there is `radius`.
    """

    covered: Tensor
    features: Tensor
    anchor: Tensor
    radius: Tensor

    @classmethod
    def of(cls, points: Tensor, colours: Tensor) -> "Thumbnails":
        """Of points (B, N, 3) in front of a camera, and their colours (N, 3)."""
        z, flat = points[..., 2], points[..., :2] / points[..., 2:]
        centre = flat.mean(1, keepdim=True)
        reach = 1.01 * (flat - centre).abs().amax((1, 2), keepdim=True)
        grid = torch.cartesian_prod(*[(torch.arange(SIDE) + 0.5) / SIDE * 2 - 1] * 2)
        covered = torch.zeros(len(z), SIDE**2).scatter_(1, _pixels((flat - centre) / reach), 1)
        share = (covered / covered.sum(1, keepdim=True))[:, None]
        middle = share @ grid
        spread = reach * (share @ (grid - middle).square().sum(2, keepdim=True) + 1e-4).sqrt()
        centre = centre + reach * middle

        pixels = _pixels((flat - centre) / (2.3 * spread))
        order = (z / z.amax() * 2**30).long() * len(colours) + torch.arange(len(colours))
        empty = torch.full((len(z), SIDE**2), 2**62)
        front = empty.scatter_reduce(1, pixels, order, "amin")
        covered, front = (front < empty).float(), front % len(colours)
        features = torch.cat([z.gather(1, front)[..., None], colours[front]], 2)
        means = (covered / covered.sum(1, keepdim=True))[:, None] @ features
        depth, light = means[..., :1], means[..., 1:].mean(2, keepdim=True) + 0.1
        units = torch.cat([spread * depth, light.expand(-1, -1, 3)], 2)
        features = ((features - means) / units).clamp(-2, 2) * covered[..., None]
        anchor = torch.cat([centre * depth, depth], 2)
        return cls(covered, features, anchor[:, 0], (spread * depth).flatten())


def _pixels(places: Tensor) -> Tensor:
    cells = ((places + 1) * SIDE / 2).long().clamp(0, SIDE - 1)
    return cells[..., 0] * SIDE + cells[..., 1]


def starts(samples: Samples, sight: Sight, count: int) -> list[Similarity]:
    """The `count` likeliest poses in the sight's camera that differ from one another."""
    inside = sight.distance < 0
    rays = pixel_rays(Size(*inside.shape[::-1]), torch.from_numpy(sight.intrinsics)).numpy()
    seen = (rays * sight.depth[..., None])[inside]
    facing = Rotation.align_vectors([0, 0, 1], rays[inside].mean(0))[0]
    rolls = Rotation.from_rotvec(np.outer(np.arange(ROLLS) * 2 * np.pi / ROLLS, [0, 0, 1])) * facing
    photo = Thumbnails.of(_turned(seen, rolls), torch.from_numpy(sight.colours[inside]))

    steps = np.arange(DIRECTIONS) + 0.5  # a Fibonacci lattice on the sphere
    angles = np.column_stack([steps * np.pi * (1 + 5**0.5), np.arccos(1 - 2 * steps / DIRECTIONS)])
    sides, middle = Rotation.from_euler("zx", angles), samples.points.mean(0, dtype=np.float64)
    lengths = np.linalg.norm(samples.points - middle, axis=1)
    spread = 0.75 * np.sqrt(np.mean(lengths**2))  # of a silhouette, roughly
    distance = max(spread * float(photo.anchor[0, 2] / photo.radius[0]), 1.3 * lengths.max())
    colours = np.zeros_like(samples.points) if samples.colours is None else samples.colours
    placed = _turned((samples.points - middle) / distance, sides) + torch.tensor([0, 0, 1])
    mesh = Thumbnails.of(placed, torch.from_numpy(colours))

    shared = mesh.covered @ photo.covered.T
    overlap = shared / (mesh.covered.sum(1)[:, None] + photo.covered.sum(1) - shared)
    a, b = mesh.features.permute(2, 0, 1), photo.features.permute(2, 1, 0)
    squares = (a**2 @ photo.covered.T + mesh.covered @ b**2 - 2 * a @ b).clamp_min(0) / (shared + 1)
    costs = 1 - overlap + 0.4 * squares[0].sqrt()
    costs += 0.4 * squares[1:].mean(0).sqrt() * (samples.colours is not None)

    found: list[Similarity] = []
    for side, roll in zip(
        *np.unravel_index(costs.flatten().argsort()[:2000].numpy(), costs.shape), strict=True
    ):
        back, scale = rolls[roll].inv(), float(photo.radius[roll] / mesh.radius[side])
        rotation = (back * sides[side]).as_matrix()
        if all(np.sum(rotation * each.rotation) < 1 + 2 * np.cos(APART) for each in found):
            shift = back.apply(
                photo.anchor[roll].numpy() + scale * ([0, 0, 1] - mesh.anchor[side].numpy())
            )
            found.append(
                Similarity(scale / distance, rotation, shift - scale / distance * rotation @ middle)
            )
            if len(found) == count:
                break
    return found


def _turned(points: np.ndarray, rotations: Rotation) -> Tensor:
    return torch.from_numpy(points).float() @ torch.from_numpy(rotations.as_matrix()).float().mT
