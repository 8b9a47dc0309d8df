"""A cache as a few coloured triangles, for the camera editor to draw."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from ..geometry.cache import Cache, View
from ..geometry.cameras import Size, pixel_rays, resize_intrinsics
from ..geometry.mesh import Mesh
from ..tensors import CPU, resize, to_bytes

CELLS, OTHER_CELLS = 36_000, 6_000  # for the photo, and for all other views together
STRIDES = (1, 2, 4, 8)  # the levels of detail
MESH_FACES = 14_000
SKY = 1000  # times the median depth
STEEPEST = 12  # the tangent of a surface's slant, past which it is a gap

Piece = tuple[np.ndarray, np.ndarray, list[np.ndarray]]  # points, colours, and each level's faces


def preview(cache: Cache) -> tuple[bytes, dict[str, Any]]:
    """float32 points, RGBA bytes and uint32 faces, under 3 MB in all; and where each part is."""
    cache = cache.to(CPU)
    others, far = cache.views[1:] + cache.aux, SKY * cache.photo.median_depth
    pieces = [("photo", _sheet(cache.photo, CELLS, far))]
    pieces += [("view", _sheet(view, OTHER_CELLS // len(others), far)) for view in others]
    if cache.mesh is not None:
        pieces.append(("mesh", _coarsened(cache.mesh)))
    parts, faces, vertices, indices = [], [], 0, 0
    for kind, (points, _, levels) in pieces:
        spans = []
        for level in levels:
            faces.append((level + vertices).astype("<u4").tobytes())
            spans.append([indices, level.size])
            indices += level.size
        parts.append({"kind": kind, "first": vertices, "count": len(points), "levels": spans})
        vertices += len(points)
    points = np.concatenate([piece[0] for _, piece in pieces]).astype("<f4")
    colours = np.pad(np.concatenate([piece[1] for _, piece in pieces]), ((0, 0), (0, 1)))
    layout = {
        "vertices": vertices,
        "parts": parts,
        "grid": [side + 1 for side in _cells(cache.photo, CELLS)],
        "sky": far * 0.99,
        "bias": cache.mesh.tolerance if cache.mesh else 0,
    }
    return b"".join([points.tobytes(), colours.tobytes(), *faces]), layout


def _cells(view: View, cells: int) -> Size:
    return view.grid.scaled((cells / view.grid.pixels) ** 0.5, STRIDES[-1])


def _sheet(view: View, cells: int, far: float) -> Piece:
    """A vertex at each corner of a grid of cells that spans the picture."""
    size = _cells(view, cells)
    corners = Size(size.width + 1, size.height + 1)
    lens = resize_intrinsics(view.grid_intrinsics, view.grid, size) + torch.tensor(
        [[0, 0, 0.5]] * 2 + [[0] * 3]
    )
    depth = F.interpolate(
        view.depth.clamp_max(far)[None, None], corners[::-1], mode="nearest-exact"
    )[0, 0]
    points = pixel_rays(corners, lens) * depth[..., None] @ view.pose[:3, :3].T + view.pose[:3, 3]
    index, z = np.arange(corners.pixels).reshape(corners[::-1]), depth.numpy()
    low, high = (each(z, 2)[1:, 1:] for each in (ndimage.minimum_filter, ndimage.maximum_filter))
    whole = (low > 0) & (high <= low * (1 + STEEPEST / float(lens[0, 0])))
    levels = []
    for step in STRIDES:
        kept = whole.reshape(size.height // step, step, -1, step).all((1, 3))
        a, b, c, d = (
            index[y : y + size.height : step, x : x + size.width : step]
            for y in (0, step)
            for x in (0, step)
        )
        levels.append(np.stack([a, c, b, b, c, d], 2)[kept])
    colours = resize(view.image, corners).expand(-1, -1, 3)
    return points.flatten(0, 1).numpy(), colours.flatten(0, 1).numpy(), levels


def _coarsened(mesh: Mesh) -> Piece:
    """Vertex clustering: each cube of a grid keeps one vertex."""
    vertices, faces = mesh.vertices.numpy(), mesh.faces.numpy()
    unit = (vertices - vertices.min(0)) / (np.ptp(vertices, axis=0).max() * 1.001 + 1e-20)
    levels, side = [], 64
    for stride in STRIDES:
        while len(faces) > MESH_FACES // stride**1.5:
            cubes = (unit * side).astype(np.int64) @ [side * side, side, 1]
            _, first, cube = np.unique(cubes, return_index=True, return_inverse=True)
            faces = cube[faces]
            faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]
            faces, side = first[np.unique(np.sort(faces), axis=0)], int(side * 0.8)
        levels.append(faces)
    kept, index = np.unique(np.concatenate(levels), return_inverse=True)
    colours = mesh.colours_at(lambda values: values[torch.from_numpy(kept)])
    tints = np.full((len(kept), 3), 153, np.uint8) if colours is None else to_bytes(colours).numpy()
    return (
        vertices[kept],
        tints,
        np.split(index.reshape(-1, 3), np.cumsum([len(each) for each in levels[:-1]])),
    )
