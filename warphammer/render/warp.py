"""The warp: what a cache looks like along a camera path."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from ..geometry.cache import Cache
from ..geometry.cameras import CameraPath, Size, crop_intrinsics
from ..geometry.mesh import ON_SURFACE
from ..geometry.subject import bounding_sphere
from ..limits import check_memory
from ..tensors import allocate
from .courier import Courier
from .encoding import Encoding
from .layer import Layer
from .surfels import Surfels
from .triangles import RasteriserName, Triangles

Progress = Callable[[int], object]  # told how many more frames are done; may raise to cancel
GPU_PIXELS = 15_000_000  # drawn at once; this bounds the working memory
CPU_PIXELS = 250_000  # few enough to stay in the processor's cache
WORKING_BYTES = 4 * 1024**3
PIXEL_BYTES = 8  # of a layer


@dataclass(frozen=True, eq=False)
class Warp:
    """Colour and depth for the photo, the prior and the auxiliary points, kept apart.

    `compose` turns them into pixels. With no `encoding`, each backbone uses its own. Two of the
    object's surfaces count as one within `tolerance`.
    """

    cache: Cache
    path: CameraPath
    tolerance: float
    encoding: Encoding | None
    photo: Layer
    prior: Layer | None = None
    aux: Layer | None = None

    def __len__(self) -> int:
        return len(self.path)

    @property
    def device(self) -> torch.device:
        return self.photo.depth.device


def render_warp(
    cache: Cache,
    path: CameraPath,
    *,
    device: torch.device | None = None,
    rasteriser: RasteriserName = "built-in",
    on_part: Callable[[slice, Warp], object] | None = None,
) -> Warp:
    """Draw `cache` along `path` on `device`, and keep the layers on the cache's own device.

    `on_part` is shown each run of frames as a warp of its own, while that is still on `device`.
    """
    home = cache.photo.depth.device
    check_memory(len(path), path.size, layer_bytes(cache), home)
    device = drawing_device(device or home)
    there = cache.to(device)

    focal, meshed = float(path.intrinsics[0, 0, 0]), cache.mesh is not None
    views = [Surfels(view, focal / float(view.intrinsics[0, 0]), meshed) for view in there.views]
    canvases = {"photo": _Canvas(views, path, home, 3, marks=True)}
    if there.mesh is not None:
        painter = Triangles(there.mesh, rasteriser)
        canvases["prior"] = _Canvas([painter], path, home, 3, bounds=there.mesh.vertices)
    if there.aux:
        canvases["aux"] = _Canvas([Surfels(view, 1.0) for view in there.aux], path, home, 1)

    tolerance = _tolerance(there)
    load = max(path.size.pixels, *(canvas.primitives for canvas in canvases.values()))
    with Courier() as courier:
        for frames in batches(len(path), load, device):
            drawn = {name: canvas.paint(frames, courier) for name, canvas in canvases.items()}
            if on_part:
                on_part(frames, Warp(cache, path[frames], tolerance, None, **drawn))
    return Warp(cache, path, tolerance, None, **{k: each.layer for k, each in canvases.items()})


def _tolerance(cache: Cache) -> float:
    if cache.mesh is not None:
        return cache.mesh.tolerance
    return ON_SURFACE * 2 * bounding_sphere(cache)[1] if cache.aux else 0.0


def layer_bytes(cache: Cache) -> int:
    """The most that a warp of this cache takes for each pixel."""
    return PIXEL_BYTES * (1 + (cache.mesh is not None) + bool(cache.aux))


def drawing_device(device: torch.device) -> torch.device:
    """The depth test needs 64-bit atomics, which Apple's and DirectML's devices lack."""
    return device if device.type in ("cuda", "xpu") else torch.device("cpu")


def batches(frames: int, load: int, device: torch.device) -> Iterator[slice]:
    """Runs of frames that `device` handles well at once, at `load` pixels or primitives each."""
    step = max(1, (CPU_PIXELS if device.type == "cpu" else GPU_PIXELS) // load)
    return (slice(start, min(start + step, frames)) for start in range(0, frames, step))


class _Canvas:
    """A layer being painted."""

    def __init__(
        self,
        painters: Sequence[Surfels | Triangles],
        path: CameraPath,
        home: torch.device,
        channels: int,
        marks: bool = False,
        bounds: Tensor | None = None,
    ) -> None:
        self.painters, self.projections = painters, path.projections()
        self.primitives = max(painter.primitives for painter in painters)
        left, top, self.size = _window(bounds, self.projections, path.size)
        shape = (len(path), self.size.height, self.size.width)
        self.layer = Layer(
            allocate((*shape, channels), torch.uint8, home),
            allocate(shape, torch.float32, home),
            allocate(shape, torch.bool, home) if marks else None,
            left,
            top,
        )

    def paint(self, frames: slice, courier: Courier) -> Layer:
        """Draw these frames, send them to the layer, and return them."""
        layer, (width, height) = self.layer, self.size
        band = max(1, GPU_PIXELS // width)  # huge frames are drawn a band at a time
        bands = []
        for top in range(0, height, band):
            shift = crop_intrinsics(torch.eye(3).double(), layer.left, layer.top + top)
            view = shift @ self.projections[frames], Size(width, min(band, height - top))
            bands.append(reduce(_nearer, (painter.draw(*view) for painter in self.painters)))
        parts: dict[str, Any] = {}
        for name in ("colour", "depth", "object"):
            if (target := getattr(layer, name)) is not None:
                pieces = [getattr(each, name) for each in bands]
                parts[name] = torch.cat(pieces, 1) if len(pieces) > 1 else pieces[0]
                courier.send(target[frames], parts[name])
        return replace(layer, **parts)


def _nearer(first: Layer, second: Layer) -> Layer:
    """Merge two views by depth. Where they show the same surface, the earlier one stays."""
    assert first.object is not None and second.object is not None
    wins = (second.depth > 0) & ((first.depth == 0) | (second.depth < 0.98 * first.depth))
    return Layer(
        second.colour.where(wins[..., None], first.colour),
        second.depth.where(wins, first.depth),
        second.object.where(wins, first.object),
    )


def _window(points: Tensor | None, projections: Tensor, size: Size) -> tuple[int, int, Size]:
    """The left, top and size of the part of the frame that `points` (N, 3) stay within."""
    if points is None:
        return 0, 0, size
    box = torch.cartesian_prod(*torch.stack(points.aminmax(dim=0), 1).cpu().double())
    seen = projections[:, :, :3] @ box.T + projections[:, :, 3:]
    if (seen[:, 2] <= 0).any():
        return 0, 0, size
    pixels = seen[:, :2] / seen[:, 2:]
    spans = []
    for low, high, side in zip(pixels.amin((0, 2)), pixels.amax((0, 2)), size, strict=True):
        start = min(max(math.floor(low) - 1, 0), side - 1)
        spans.append((start, min(max(math.ceil(high) + 1, start + 1), side) - start))
    (left, width), (top, height) = spans
    return left, top, Size(width, height)
