"""A cache as points, for other programs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..geometry.cache import Cache
from ..geometry.cameras import CameraPath, Size
from ..geometry.recording import FLIP
from ..prior.sight import Samples
from ..tensors import CPU, resize, to_bytes
from .access import writing
from .cameras import colmap
from .cameras.text import frame_name

SEED_POINTS = 200_000  # for a splat trainer


def cloud(cache: Cache, limit: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """All the views' points and as many of the mesh's as the object has, with colours in bytes."""
    cache = cache.to(CPU)
    parts = [
        (
            view.world_points()[view.solid],
            resize(view.image, view.grid).expand(-1, -1, 3)[view.solid],
        )
        for view in (*cache.views, *cache.aux)
    ]
    if cache.mesh is not None:
        own = Samples.of(
            cache.mesh, 50_000 if cache.photo.mask is None else 2 * int(cache.photo.mask.sum())
        )
        colours = np.full_like(own.points, 0.6) if own.colours is None else own.colours
        parts.append((torch.from_numpy(own.points), to_bytes(torch.from_numpy(colours))))
    points, tints = (torch.cat(each).numpy() for each in zip(*parts, strict=True))
    kept = np.random.default_rng(0).permutation(len(points))[:limit] if limit else slice(None)
    return points[kept], tints[kept]


def save_ply(cache: Cache, path: Path) -> None:
    """With glTF's axes, as the mesh and the glTF camera have."""
    import trimesh

    points, colours = cloud(cache)
    with writing(path) as scratch:
        trimesh.PointCloud(points @ FLIP[:3, :3], colours).export(scratch, "ply")


def save_colmap(
    frames: Tensor,
    cameras: CameraPath,
    cache: Cache,
    folder: Path,
    on_frames: Callable[[int], object] = lambda _: None,
) -> None:
    """images/ and sparse/0/, as splat trainers read them. `frames` are (T, H, W, 3) in 0..1."""
    if len(frames) != len(cameras):
        raise InputError(f"There are {len(frames)} frames but {len(cameras)} cameras.")
    with writing(folder) as scratch:
        framed = cameras.framed(Size.of(frames[0]))
        colmap.write(framed, scratch / "sparse" / "0", cloud(cache, SEED_POINTS))
        (scratch / "images").mkdir()
        for index, frame in enumerate(frames):
            picture = Image.fromarray(to_bytes(frame).cpu().numpy())
            picture.save(scratch / "images" / frame_name(index), compress_level=1)
            on_frames(1)
