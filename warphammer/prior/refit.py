"""Moves a roughly posed mesh onto the depth and outlines that were seen, and scores a pose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..geometry.cache import Cache
from ..geometry.similarity import Similarity
from .sight import Samples, Sight, Splat

AUX_WEIGHT = 0.5
MAX_TURN, MAX_SCALE = 15, 1.25  # of a bounded refit: degrees, and a ratio
ROUGH, FINE = (36, 10_000), (90, 60_000)  # a sight's side, and the samples that cover it
STIFFNESS = 10  # against stretching
# The five ways to stretch at equal volume, as symmetric matrices of unit norm.
STRETCHES = np.array(
    [
        np.diag([1, -1, 0]) / 2**0.5,
        np.diag([1, 1, -2]) / 6**0.5,
        *(np.roll([[0, 1, 0], [1, 0, 0], [0, 0, 0]], n, (0, 1)) / 2**0.5 for n in range(3)),
    ]
)
# Of a step's turn (3), shift (3), scale and stretches (5).
FREEDOMS = {"place": slice(3, 7), "pose": slice(7), "shape": slice(12)}

Freedom = Literal["place", "pose", "shape"]
Term = tuple[np.ndarray, np.ndarray, np.ndarray]  # samples, directions in the camera, and errors


@dataclass(frozen=True, eq=False)
class Fit:
    """A `pose` and how well it suits the views.

    `overlap` is with the photo's mask, as intersection over union. `depth` is the mean error as a
    share of the object's size, and `colour` the mean error with the lighting taken out.
    """

    pose: Similarity
    overlap: float
    depth: float
    colour: float
    cost: float

    @property
    def score(self) -> float:
        """1 for a perfect fit of outline and depth, and 0 for none."""
        return self.overlap * max(0.0, 1 - 2 * self.depth)


def sights(cache: Cache, side: int) -> list[Sight]:
    """The photo's, whose object must be marked, and then the auxiliary views'."""
    return [Sight.of(view, side) for view in (cache.photo, *cache.aux)]


def refit(
    samples: Samples,
    pose: Similarity,
    views: Sequence[Sight],
    rounds: int,
    freedom: Freedom = "pose",
) -> Fit:
    """Gauss-Newton steps on the `pose`; or only its `place` and size; or its `shape` as well.

    A change of shape is a slight stretch. It is scored and then dropped: it keeps a mesh that is a
    little too long or too flat from turning to hide that.
    """
    free, strain, shaped = FREEDOMS[freedom], np.zeros(len(STRETCHES)), samples
    middle = samples.points[:500].mean(0)
    for _ in range(rounds):
        points = pose(shaped.points)
        centre, size = pose(middle), points[:500].std(0).sum() + 1e-20
        stretches = (pose.rotation @ STRETCHES @ pose.rotation.T).reshape(-1, 9).T
        normal, pull = np.diag([0] * 7 + [STIFFNESS] * 5) / size**2, np.zeros(12)
        pull[7:] = -STIFFNESS * strain / size
        for number, sight in enumerate(views):
            pixel = np.linalg.norm(centre - sight.pose[:3, 3]) / sight.intrinsics[0, 0]
            for index, direction, error in _terms(shaped, pose, Splat(points, sight), sight):
                arm, direction = (points[index] - centre) / size, direction @ sight.pose[:3, :3].T
                outer = (arm[:, :, None] * direction[:, None]).reshape(-1, 9)
                parts = np.cross(arm, direction), direction, outer[:, ::4].sum(1), outer @ stretches
                slopes = np.column_stack(parts)
                # A term is trusted by how well it fits, so bent depth yields to the outline.
                spread = 1.5 * np.median(np.abs(error)) + 0.25 * pixel
                weight = (AUX_WEIGHT if number else 1) / len(error) / (spread**2 + error**2 / 6)
                normal += slopes.T * weight @ slopes
                pull -= slopes.T @ (weight * error)
        step, damping = np.zeros(12), (1e-5 * np.trace(normal) + 1e-12) * np.eye(12)
        step[free] = np.linalg.solve((normal + damping)[free, free], pull[free]) / size
        step /= max(1, np.abs(step).max() / 0.2)
        pose = Similarity.about(centre, step[:3], np.exp(step[6]), step[3:6] * size).after(pose)
        if freedom == "shape":
            strain += step[7:]
            change = np.tensordot(strain, STRETCHES, 1).astype(np.float32)
            shaped = replace(samples, points=samples.points + (samples.points - middle) @ change)
        if np.abs(step).max() < 3e-4:
            break
    fit = measure(shaped, pose, views)
    return replace(fit, cost=fit.cost + float(strain @ strain))


def _terms(samples: Samples, pose: Similarity, splat: Splat, sight: Sight) -> Iterator[Term]:
    seen = splat.front[sight.known.flat[splat.pixel[splat.front]]]
    if len(seen) > 8:
        normals = samples.normals[splat.index[seen]] @ pose.rotation.T @ sight.pose[:3, :3]
        local = splat.local[seen]
        errors = (normals * local).sum(1) * (1 - splat.read(sight.depth, seen) / local[:, 2])
        yield splat.index[seen], normals, errors

    # Each point of either outline is paired with the nearest of the other.
    edge = splat.covered & ~ndimage.minimum_filter(splat.covered, 3)
    rim = np.flatnonzero(edge.flat[splat.pixel])
    rim = splat.least(-splat.read(sight.distance, rim), rim)
    y, x = np.nonzero(np.abs(sight.distance) < 0.6)
    if min(len(rim), len(x)) > 8:
        outward = sight.outward[:, y, x].T
        outline = np.column_stack([x, y]) + 0.5 - outward * sight.distance[y, x, None]
        own = splat.xy[:, rim].T
        theirs = np.concatenate([KDTree(outline).query(own)[1], np.arange(len(outline))])
        rim = np.concatenate([rim, rim[KDTree(own).query(outline)[1]]])
        local, outward = splat.local[rim], outward[theirs]
        errors = ((splat.xy[:, rim].T - outline[theirs]) * outward).sum(1)
        directions = np.column_stack([outward, -(outward * local[:, :2]).sum(1) / local[:, 2]])
        yield splat.index[rim], directions, errors * local[:, 2] / sight.intrinsics[0, 0]


def measure(samples: Samples, pose: Similarity, views: Sequence[Sight]) -> Fit:
    points = pose(samples.points)
    found = np.array([_errors(samples, Splat(points, sight), sight) for sight in views])
    costs = 1 - found[:, 0] + 2 * found[:, 1] + 0.6 * found[:, 2]
    overlap, depth, colour = found[0].tolist()
    return Fit(pose, overlap, depth, colour, costs[0] + AUX_WEIGHT * costs[1:].sum())


def _errors(samples: Samples, splat: Splat, sight: Sight) -> tuple[float, float, float]:
    inside = sight.distance < 0.35  # a splat is a little wider than its surface
    seen = splat.front[sight.known.flat[splat.pixel[splat.front]]]
    if len(seen) < 2:
        return 0, 0.5, 1
    z = splat.local[seen, 2]
    size = inside.sum() ** 0.5 * np.median(z) / sight.intrinsics[0, 0]
    depth, colour = np.minimum(np.abs(z - splat.read(sight.depth, seen)) / size, 0.3).mean(), 0
    if samples.colours is not None and sight.colours.shape[2] == 3:
        pairs = samples.colours[splat.index[seen]], sight.colours.reshape(-1, 3)[splat.pixel[seen]]
        a, b = (each / (each.mean() + 0.1) - each.mean(0) / (each.mean() + 0.1) for each in pairs)
        colour = np.abs(a - b).mean()
    return (inside & splat.covered).sum() / (inside | splat.covered).sum(), depth, colour


def bounded_refit(samples: Samples, pose: Similarity, views: Sequence[Sight]) -> Fit:
    """A refit if it is small and better, with no less overlap; and else the `pose` as it is."""
    before, after = measure(samples, pose, views), refit(samples, pose, views, 20)
    small = after.pose.degrees_from(pose) <= MAX_TURN
    small &= 1 / MAX_SCALE <= after.pose.scale / pose.scale <= MAX_SCALE
    return (
        after if small and after.cost < before.cost and after.overlap >= before.overlap else before
    )
