"""Brings unposed photos of the object into the scene, as geometry (WarpHammer, section 3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage

from ..errors import InputError
from ..geometry.cache import Cache, View
from ..geometry.cameras import unproject
from ..geometry.similarity import Similarity, fit_robustly
from ..geometry.survey import Survey
from ..tensors import fill_nearest
from .crops import Crop

MAX_VIEWS = 8
MAX_RESIDUAL = 0.12  # of the object's size
DOUBTFUL, REJECTED = 0.12, 0.3  # shares of the points that the other picture contradicts
SAME_VIEW = 5  # degrees


@dataclass(frozen=True, eq=False)
class Placed:
    """An auxiliary `view`, its `angle` from the photo about the object, and the share of its points
    that the photo contradicted."""

    view: View
    angle: float
    contradicted: float

    @property
    def verdict(self) -> str:
        found = f"{self.angle:.0f} degrees from the photo; {self.contradicted:.0%} contradicts it"
        if self.contradicted > REJECTED:
            return f"REJECTED: {found}. Is it the same object? A view more from the side may help."
        if self.angle < SAME_VIEW:
            return f"{found}. It is nearly the photo's own view, and adds little."
        return f"{found}{'. Warning: its pose is doubtful' * (self.contradicted > DOUBTFUL)}."


@dataclass(frozen=True, eq=False)
class Alignment:
    """The `cache` with the accepted views. `residual` is as a share of the object's size."""

    cache: Cache
    placed: list[Placed]
    residual: float

    def report(self) -> str:
        lines = (f"View {number}: {each.verdict}" for number, each in enumerate(self.placed, 1))
        return "\n".join(
            [f"The photo's two depths agree to {self.residual:.1%} of the object.", *lines]
        )


def align(cache: Cache, crops: Sequence[Crop], survey: Survey) -> Alignment:
    """`survey` is of the `crops`, the photo's first. The cache's object must be marked."""
    photo, depths = cache.photo, [_cleaned(survey, n, crop) for n, crop in enumerate(crops)]
    assert photo.mask is not None
    ours = crops[0].read(photo.points().where(photo.mask[..., None], torch.nan)).numpy()
    core = ndimage.binary_erosion(crops[0].mask.numpy(), iterations=3)
    shared = core & (depths[0] > 0).numpy() & np.isfinite(ours).all(2)
    if shared.sum() < 50:
        raise InputError("The object is too small or too thin in the photo to align to.")
    poses, stride = survey.poses.double().numpy(), shared.sum() // 20_000 + 1
    theirs = unproject(depths[0], survey.intrinsics[0]).numpy()[shared][::stride]
    ours = ours[shared][::stride].astype(float)
    low, high = np.quantile(ours, [0.01, 0.99], axis=0)
    centre, size = (low + high) / 2, float(np.linalg.norm(high - low))
    fit, residual = _fitted(theirs, ours, poses[0], size)
    if not residual < MAX_RESIDUAL * size:
        raise InputError(
            f"The model's depth of the photo and the cache's differ by {residual / size:.0%} of "
            "the object, so nothing can be aligned. Try another depth source, and check the mask."
        )

    placed = []
    for number, pose in list(enumerate(fit.poses(poses)))[1:]:
        crop, lens = crops[number], survey.intrinsics[number]
        where = torch.from_numpy(pose).float()
        view = View(crop.grey, depths[number] * fit.scale, lens, where, crop.mask | crop.beyond)
        wrong = _contradicted(view, photo, 0.03 * size + 2 * residual, size)
        share = max(
            float(wrong.sum() / view.solid.sum()), _unseen(ours, view, 0.03 * size + residual)
        )
        ways = [(eye - centre) / np.linalg.norm(eye - centre) for eye in (0, pose[:3, 3])]
        angle = float(np.degrees(np.arccos(np.clip(ways[0] @ ways[1], -1, 1))))
        view = view if share > REJECTED else replace(view, depth=view.depth * ~wrong)
        placed.append(Placed(view, angle, share))
    accepted = tuple(each.view for each in placed if each.contradicted <= REJECTED)
    result = Alignment(replace(cache, aux=cache.aux + accepted), placed, residual / size)
    if not accepted:
        raise InputError(f"No view could be aligned, so none was fused.\n{result.report()}")
    return result


def _fitted(
    theirs: np.ndarray, ours: np.ndarray, pose: np.ndarray, size: float
) -> tuple[Similarity, float]:
    """Each cloud is in its own camera's frame, and theirs is at `pose`.

    A thin object could spin about its length, so each gets a copy a step along its line of sight.
    """
    placed = Similarity(1, pose[:3, :3], pose[:3, 3])
    rough, residual = fit_robustly(placed(theirs), ours)
    doubled = []
    for points, step in ((theirs, 0.2 * size / rough.scale), (ours, 0.2 * size)):
        sight = (points / np.linalg.norm(points, axis=1, keepdims=True)).mean(0)
        doubled.append(np.vstack([points, points + step * sight / np.linalg.norm(sight)]))
    return fit_robustly(placed(doubled[0]), doubled[1])[0], residual


def _cleaned(survey: Survey, number: int, crop: Crop) -> torch.Tensor:
    """The object's depth, smoothed along its surfaces and without what is doubtful; else 0."""
    depth, trust = survey.depth[number].numpy(), survey.confidence[number].numpy() - 1
    inside = crop.mask.numpy() & np.isfinite(depth) & (depth > 0)
    if inside.sum() < 50:
        raise InputError(f"Picture {number + 1} has too little of the object. Check its mask.")
    # The least confident fifth, unless it is nearly as confident as the rest.
    good = inside & (trust >= min(np.quantile(trust[inside], 0.2), np.median(trust[inside]) / 2))
    level = np.log(fill_nearest(depth, good))
    rough = ndimage.median_filter(level, 5)
    pixel = 1 / float(survey.intrinsics[number, 0, 0])
    noise = 1.5 * np.median(np.abs(level - rough)[good])
    near = 3 * noise + 3 * pixel

    # Average each pixel's neighbours on the same surface, over an area that suits the noise.
    reach = int(min(6, np.ceil(2 * noise / pixel)))
    guide, known = (
        torch.from_numpy(rough),
        torch.from_numpy(np.pad(np.where(good, level, np.nan), reach, constant_values=np.nan)),
    )
    total, count = torch.zeros_like(guide), torch.zeros_like(guide)
    for top, left in np.ndindex(2 * reach + 1, 2 * reach + 1):
        step = known[top : top + len(guide), left : left + guide.shape[1]] - guide
        same = step.abs() < near
        total, count = total + step.where(same, 0), count + same
    kept = torch.from_numpy(inside) & (count > 0.2 * (2 * reach + 1) ** 2)
    return (guide + total / count).exp().where(kept, 0)


def _unseen(points: np.ndarray, view: View, slack: float) -> float:
    """The share of the photo's `points` that lie clear of the object's outline in `view`."""
    assert view.mask is not None
    z, inside, pixel = view.locate(torch.from_numpy(points).float())
    gap = torch.from_numpy(ndimage.distance_transform_edt(~view.mask.numpy()))[pixel]
    return float(
        ((z <= 0) | (gap * z / view.intrinsics[0, 0] > slack) | ~(inside | view.mask[pixel]))
        .float()
        .mean()
    )


def _contradicted(view: View, photo: View, slack: float, size: float) -> torch.Tensor:
    """(h, w): points that the photo would have shown, had they been there; and far-flung ones."""
    assert photo.mask is not None
    seen, inside, (row, column) = photo.locate(view.world_points())
    gap, nearest = ndimage.distance_transform_edt(~photo.mask.numpy(), return_indices=True)
    beside = torch.from_numpy(gap)[row, column] * seen / photo.grid_intrinsics[0, 0] > slack
    own, there = (
        photo.depth[tuple(torch.from_numpy(nearest).long())][row, column],
        photo.depth[row, column],
    )
    hidden = there < own - slack  # by something in front of the object
    astray = (seen < own - 2 * size) | (seen > own + 4 * size)
    return view.solid & (
        astray
        | (
            inside
            & ((seen < there - slack) & ~beside | beside & ~hidden & (seen < there + slack + size))
        )
    )
