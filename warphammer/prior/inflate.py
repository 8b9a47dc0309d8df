"""The prior that needs no weights: the visible surface, closed by a guessed back."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..geometry.cache import Cache
from ..geometry.cameras import Size, crop_intrinsics, pixel_rays, resize_intrinsics
from ..geometry.depth import resample_inverse
from ..geometry.ground import find_ground
from ..geometry.mesh import Mesh
from ..tensors import CPU, fill_nearest, resize
from .back import guess_back
from .front import Front
from .outline import mark_object, surroundings
from .paint import paint

CELLS = 14_000  # on the object; each becomes four triangles


def inflate(cache: Cache, mask: Tensor, thickness: float = 1.0) -> Mesh:
    """A closed, coloured mesh of the masked object, posed in the scene and resting on its floor."""
    if not thickness > 0:
        raise InputError(f"The thickness is {thickness}. It must be above 0.")
    cache = cache.to(CPU)
    view = mark_object(cache.photo, mask)
    assert view.mask is not None
    inside = view.mask.numpy()
    box = surroundings(inside, 0)
    inside = inside[box]
    crop = Size(*inside.shape[::-1])
    size = crop.scaled(min(1.0, (CELLS / inside.sum()) ** 0.5))
    intrinsics = crop_intrinsics(view.grid_intrinsics, box[1].start, box[0].start)
    intrinsics = resize_intrinsics(intrinsics, crop, size)

    share = resize(torch.from_numpy(inside).float()[..., None], size)[..., 0].numpy()
    cells = _without_pinches(share > min(0.5, share.max() / 2))
    inverse = fill_nearest(1 / view.depth.numpy()[box], inside)
    depth = 1 / resample_inverse(torch.from_numpy(inverse), size).double().numpy()
    height, width = view.mask.shape
    cut = (box[0].start == 0, box[0].stop == height, box[1].start == 0, box[1].stop == width)
    front = Front(depth, cells, intrinsics, find_ground(view), cut)
    back = guess_back(front, thickness, cache.aux)

    # Colours from just inside the outline, which itself is mixed with the background.
    colour = resize(view.image, view.grid).numpy()[box] / np.float32(255)
    pure = ndimage.binary_erosion(inside, iterations=2, border_value=1)
    colour = fill_nearest(colour, pure if pure.any() else inside)
    colour = resize(torch.from_numpy(colour), size).numpy()
    return _close(cells, (depth, back), paint(front, back, colour), intrinsics)


def _without_pinches(cells: np.ndarray) -> np.ndarray:
    """Join cells that touch only at a corner; there the mesh would not be a manifold."""
    cells = cells.copy()
    while True:
        a, b, c, d = cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]
        pinch = (a == d) & (b == c) & (a != b)
        if not pinch.any():
            return cells
        a |= pinch
        b |= pinch


def _close(
    cells: np.ndarray,
    depths: tuple[np.ndarray, np.ndarray],
    colours: tuple[np.ndarray, np.ndarray],
    intrinsics: Tensor,
) -> Mesh:
    """Two sheets over the cells, front and back, and a wall between them along the outline."""

    def to_corners(values: np.ndarray) -> np.ndarray:
        padded = np.pad(values * cells[..., None], ((1, 1), (1, 1), (0, 0)))
        return padded[:-1, :-1] + padded[:-1, 1:] + padded[1:, :-1] + padded[1:, 1:]

    count = to_corners(np.ones((*cells.shape, 1)))
    used = count[..., 0] > 0
    rays = pixel_rays(Size(*used.shape[::-1]), crop_intrinsics(intrinsics, -0.5, -0.5)).numpy()
    # Pull the outline's corners towards their cells, which turns its stairs into slopes.
    centres = to_corners(pixel_rays(Size(*cells.shape[::-1]), intrinsics).numpy())
    rays = rays[used] + (centres[used] / count[used] - rays[used]) * 0.4
    vertices = [rays * to_corners(depth[..., None])[used] / count[used] for depth in depths]
    tints = [to_corners(colour)[used] / count[used] for colour in colours]

    index = used.cumsum().reshape(used.shape) - 1
    a, b, c, d = (
        index[r : r + cells.shape[0], k : k + cells.shape[1]] for r, k in np.ndindex(2, 2)
    )
    sheet = np.concatenate([np.stack(face, -1)[cells] for face in ((a, c, b), (b, c, d))])
    faces, behind = [sheet, sheet[:, ::-1] + used.sum()], used.sum()
    empty = ~np.pad(cells, 1)
    sides = (
        (empty[:-2, 1:-1], a, b),
        (empty[1:-1, 2:], b, d),
        (empty[2:, 1:-1], d, c),
        (empty[1:-1, :-2], c, a),
    )
    for open_side, start, end in sides:
        p, q = start[cells & open_side], end[cells & open_side]
        faces += [np.stack([p, q, q + behind], 1), np.stack([p, q + behind, p + behind], 1)]
    return Mesh(
        torch.from_numpy(np.concatenate(vertices)).float(),
        torch.from_numpy(np.concatenate(faces)),
        torch.from_numpy(np.concatenate(tints)).float().clamp(0, 1),
    )
