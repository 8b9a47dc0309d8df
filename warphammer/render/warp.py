"""The warp: what a cache looks like along a camera path."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..geometry.cache import Cache
from ..geometry.cameras import CameraPath, Size, crop_intrinsics
from ..geometry.subject import bounding_sphere
from ..limits import check_memory
from ..tensors import allocate, deliver
from .encoding import Encoding
from .layer import Layer
from .surfels import Surfels
from .triangles import RasteriserName, Triangles

Progress = Callable[[int], object]  # told how many more frames are done; may raise to cancel
GPU_PIXELS = 8_000_000  # drawn at once; this bounds the working memory
CPU_PIXELS = 250_000  # few enough to stay in the processor's cache
WORKING_BYTES = 3 * 1024**3
PIXEL_BYTES = 8  # of a layer


@dataclass(frozen=True, eq=False)
class Warp:
    """Colour and depth for the photo, the prior and the auxiliary points, kept apart.

    `compose` turns them into pixels. With no `encoding`, each backbone uses its own.
    """

    cache: Cache
    path: CameraPath
    photo: Layer
    prior: Layer | None = None
    aux: Layer | None = None
    encoding: Encoding | None = None

    def __len__(self) -> int:
        return len(self.path)

    @property
    def device(self) -> torch.device:
        return self.photo.depth.device

    @cached_property
    def tolerance(self) -> float:
        """How close two of the object's surfaces must be to count as one."""
        mesh = self.cache.mesh
        return 0.06 * bounding_sphere(self.cache)[1] if mesh is None else mesh.tolerance


def render_warp(
    cache: Cache,
    path: CameraPath,
    *,
    device: torch.device | None = None,
    rasteriser: RasteriserName = "built-in",
    on_frames: Progress | None = None,
) -> Warp:
    """Draw `cache` along `path` on `device`, and keep the layers on the cache's own device."""
    home = cache.photo.depth.device
    check_memory(len(path), path.size, layer_bytes(cache), home)
    device = drawing_device(device or home)
    there = cache if device == home else cache.to(device)

    scale = float(path.intrinsics[0, 0, 0]) / float(cache.photo.intrinsics[0, 0])
    views = [Surfels(view, scale, cache.mesh is not None) for view in there.views]
    photo = _Canvas(views, path, home, 3, marks=True)
    prior = aux = None
    if there.mesh is not None:
        painter = Triangles(there.mesh, rasteriser)
        prior = _Canvas([painter], path, home, 3, bounds=there.mesh.vertices)
    if there.aux:
        aux = _Canvas([Surfels(view, 1.0) for view in there.aux], path, home, 1)

    load = max(path.size.pixels, *(canvas.primitives for canvas in (photo, prior, aux) if canvas))
    for frames in batches(len(path), load, device):
        for canvas in (photo, prior, aux):
            if canvas:
                canvas.paint(frames)
        if on_frames:
            on_frames(frames.stop - frames.start)
    return Warp(
        cache, path, photo.layer, prior.layer if prior else None, aux.layer if aux else None
    )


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

    def paint(self, frames: slice) -> None:
        layer, (width, height) = self.layer, self.size
        band = max(1, GPU_PIXELS // width)  # huge frames are drawn a band at a time
        for top in range(0, height, band):
            shift = crop_intrinsics(torch.eye(3).double(), layer.left, layer.top + top)
            size = Size(width, min(band, height - top))
            drawn, *others = (p.draw(shift @ self.projections[frames], size) for p in self.painters)
            for other in others:
                drawn = _nearer(drawn, other)
            place = frames, slice(top, top + band)
            deliver(layer.colour[place], drawn.colour)
            deliver(layer.depth[place], drawn.depth)
            if layer.object is not None and drawn.object is not None:
                deliver(layer.object[place], drawn.object)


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
