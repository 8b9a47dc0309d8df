"""Colours for the sides of an inflated object that the photo does not show."""

import numpy as np
from scipy import ndimage

from .front import Front

CHART = 96  # cells along the object's longer side
BLURS = ((12, 1.5), (24, 5), (96, 32))  # sideways and up, in cells; the wider ones fill gaps


def paint(front: Front, back: np.ndarray, colour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Colours (h, w, 3) of the front sheet and of the back one, from the photo's `colour`.

    Clothes, glaze and bands go round an object, so the back takes the front's colour at the same
    height above the ground. It is blurred, mostly sideways, so that no face or label is repeated.
    """
    cells = front.cells
    near, far = (front.rays * depth[..., None] @ front.axes.T for depth in (front.depth, back))
    low, size = near[cells].min(0), np.ptp(near[cells], axis=0).max() + front.cell
    near, far = ((points - low) / size * (CHART - 1) for points in (near, far))

    # Seen level from the front, nearer parts cover farther ones: a cup's outside, not its inside.
    where = tuple(near[cells][:, ::2].T.round().astype(int))
    nearest = np.full((CHART, CHART), np.inf)
    np.minimum.at(nearest, where, near[cells][:, 1])
    nearest = ndimage.minimum_filter(nearest, 7)
    weight = np.exp((nearest[where] - near[cells][:, 1]) / 6) + 1e-6
    chart = np.zeros((CHART, CHART, 4))
    np.add.at(
        chart, where, np.column_stack([colour[cells], np.ones(len(weight))]) * weight[:, None]
    )
    blurs = [ndimage.gaussian_filter(chart, (*widths, 0)) for widths in BLURS]
    chart = np.average(blurs, 0, (1, 1e-2, 1e-5))
    chart = chart[..., :3] / chart[..., 3:]
    places = np.moveaxis(far[..., ::2], -1, 0)
    around = np.dstack(
        [
            ndimage.map_coordinates(c, places, order=1, mode="nearest")
            for c in np.moveaxis(chart, -1, 0)
        ]
    )

    # Faces that span a depth edge would draw the photo's grain out into streaks.
    steep = ndimage.morphological_gradient(front.depth, 3)[..., None] > 8 * front.cell
    colour = np.where(steep, ndimage.gaussian_filter(colour, (2, 2, 0)), colour)
    away = ((back - front.depth) / size / 0.12).clip(0, 1)[..., None]
    return colour, colour + (around - colour) * away
