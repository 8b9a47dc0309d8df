"""Guesses the depth of an object's hidden side from its visible one."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from ..geometry.cache import View
from .carve import carve
from .front import Front
from .symmetry import mirrored_depths

# A symmetry that leaves less of the rounded thickness only reflects a depth map that is too flat.
MIN_MIRRORED = 0.45


def guess_back(front: Front, thickness: float, aux: Sequence[View] = ()) -> np.ndarray:
    """The depth (h, w) at which each cell's ray leaves the object.

    It is the outline blown up like a balloon, then drawn to whatever a symmetry shows of it, and
    last to what the `aux` views show.
    """
    cells, depth = front.cells, front.depth
    laplacian, rim = _laplacian(front)

    def smooth(weight: np.ndarray, pull: np.ndarray) -> np.ndarray:
        field = np.zeros((*cells.shape, *pull.shape[1:]))
        field[cells] = splu((laplacian + sparse.diags(weight)).tocsc()).solve(pull)
        return field

    held = 2 * rim + 1e-7
    fields = smooth(held, np.stack([held * depth[cells], np.ones(len(held))], 1))
    middle = fields[..., 0]
    # Poisson's equation gives a disc nearly a hemisphere, and a stripe nearly a half cylinder.
    bulge = np.sqrt(3 * fields[..., 1]) * front.cell
    in_front = ndimage.gaussian_filter((middle - depth).clip(0) * cells, 2)
    through = np.maximum(middle - depth + bulge + 0.5 * in_front, 0.1 * bulge)

    mirrored = np.zeros_like(depth)
    for exits in mirrored_depths(front):
        shown = (exits > 0) & cells
        if (exits - depth)[shown].sum() > MIN_MIRRORED * through[shown].sum():
            mirrored = np.maximum(mirrored, exits)
    trust = 0.3 * (mirrored > 0)[cells]
    if trust.any():
        through += smooth(trust + 0.1 * rim + 1e-3, trust * (mirrored - depth - through)[cells])

    back = depth + np.maximum(through * thickness, front.cell)
    if aux:
        limit, exits = carve(front, aux)
        back, trust = np.minimum(back, limit), 10.0 * (exits > 0)[cells]
        back += smooth(trust + 0.1 * rim + 1e-3, trust * (exits - back)[cells])
        back = np.maximum(np.minimum(back, limit), depth + front.cell / 4)
    if front.ground is not None:
        floor = front.ground.drop / np.clip(-front.rays @ front.ground.up, 1e-9, None)
        back = np.minimum(back, np.maximum(floor, depth + front.cell / 4))
    return back


def _laplacian(front: Front) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The cells' graph Laplacian, and how many sides of each cell lie on the true outline."""
    cells = front.cells
    index = cells.cumsum().reshape(cells.shape) - 1
    across, down = cells[:, 1:] & cells[:, :-1], cells[1:] & cells[:-1]
    first = np.concatenate([index[:, 1:][across], index[1:][down]])
    second = np.concatenate([index[:, :-1][across], index[:-1][down]])
    links = sparse.coo_matrix((np.ones(len(first)), (first, second)), (cells.sum(),) * 2)
    empty = np.pad(~cells, 1).astype(float)
    for edge, cut in zip((empty[0], empty[-1], empty[:, 0], empty[:, -1]), front.cut, strict=True):
        edge[:] = 0.005 if cut else 1  # the object goes on past the frame
    rim = empty[:-2, 1:-1] + empty[2:, 1:-1] + empty[1:-1, :-2] + empty[1:-1, 2:]
    return sparse.csgraph.laplacian(links + links.T).tocsr(), rim[cells]
