"""A scale, a rotation and a shift; and fitting them to pairs of points."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from .mesh import Mesh


@dataclass(frozen=True, eq=False)
class Similarity:
    scale: float
    rotation: np.ndarray
    shift: np.ndarray

    @classmethod
    def about(
        cls, centre: np.ndarray, turn: np.ndarray, scale: float = 1, shift: np.ndarray | float = 0
    ) -> "Similarity":
        """Turns by a rotation vector and scales, both about `centre`, and then shifts."""
        rotation = Rotation.from_rotvec(turn).as_matrix()
        return cls(scale, rotation, centre - scale * rotation @ centre + shift)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        linear = (self.scale * self.rotation.T).astype(points.dtype)
        return points @ linear + self.shift.astype(points.dtype)

    def after(self, first: "Similarity") -> "Similarity":
        return Similarity(
            self.scale * first.scale, self.rotation @ first.rotation, self(first.shift)
        )

    def degrees_from(self, other: "Similarity") -> float:
        return float(np.degrees(Rotation.from_matrix(self.rotation @ other.rotation.T).magnitude()))

    def mesh(self, mesh: Mesh) -> Mesh:
        return replace(mesh, vertices=torch.from_numpy(self(mesh.vertices.cpu().numpy())))

    def poses(self, poses: np.ndarray) -> np.ndarray:
        """Camera-to-world (..., 4, 4) in the new frame. They stay rigid, so their depths scale."""
        moved = poses.copy()
        moved[..., :3, :3], moved[..., :3, 3] = (
            self.rotation @ poses[..., :3, :3],
            self(poses[..., :3, 3]),
        )
        return moved


def fit_similarity(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> Similarity:
    """The least-squares map of points (N, 3) onto their partners, with no reflection (Umeyama)."""
    weights = np.ones(len(source)) if weights is None else weights
    centres = [np.average(points, 0, weights) for points in (source, target)]
    a, b = source - centres[0], target - centres[1]
    u, spread, v = np.linalg.svd((b * weights[:, None]).T @ a)
    signs = np.array([1, 1, np.sign(np.linalg.det(u @ v))])
    scale = float(spread @ signs / max(weights @ (a * a).sum(1), 1e-300))
    rotation = u * signs @ v
    return Similarity(scale, rotation, centres[1] - scale * rotation @ centres[0])


def fit_robustly(source: np.ndarray, target: np.ndarray) -> tuple[Similarity, float]:
    """`fit_similarity` that all but ignores outliers, and the median distance that is left."""
    spreads = [np.linalg.norm(p - np.median(p, 0), axis=1) for p in (source, target)]
    weights = np.all([each <= 3 * np.median(each) for each in spreads], 0).astype(float)
    for _ in range(12):
        fit = fit_similarity(source, target, weights)
        errors = np.linalg.norm(fit(source) - target, axis=1)
        typical = float(np.median(errors))
        weights = 1 / (1 + (errors / (3 * typical + 1e-12)) ** 2) ** 2
    return fit, typical
