"""Our socket types, and the conversions between core's payloads and the library's."""

import json
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from comfy_api.latest import Types, io
from torch import Tensor

from ..warphammer.errors import InputError
from ..warphammer.geometry.mesh import Mesh
from ..warphammer.prior.segment import Box, Point
from ..warphammer.tensors import to_bytes, to_linear, to_srgb

T = TypeVar("T")
CATEGORY = "WarpHammer"

CacheSocket = io.Custom("WARPHAMMER_CACHE")
CamerasSocket = io.Custom("WARPHAMMER_CAMERAS")
WarpSocket = io.Custom("WARPHAMMER_WARP")
DepthModelSocket = io.Custom("WARPHAMMER_DEPTH_MODEL")
SamSocket = io.Custom("WARPHAMMER_SAM")
HeliosSocket = io.Custom("WARPHAMMER_HELIOS")
HistorySocket = io.Custom("WARPHAMMER_HISTORY")

TO_OTHER_AXES = torch.tensor([1.0, -1.0, -1.0])  # between OpenCV's and glTF's, either way


def choose(options: Mapping[str, T], name: str) -> T:
    if name not in options:
        raise InputError(
            f"'{name}' is not here. Choose one of: {', '.join(options) or 'none yet'}."
        )
    return options[name]


def single(batch: Tensor, what: str) -> Tensor:
    if len(batch) != 1:
        raise InputError(
            f"The {what} is a batch of {len(batch)}, and WarpHammer takes one photo. Pick one with "
            "Image From Batch; re-shooting a video is not yet supported."
        )
    return batch[0].cpu()


def seed_input() -> io.Input:
    tip = "The same seed gives the same video."
    return io.Int.Input(
        "seed", default=0, min=0, max=2**64 - 1, control_after_generate=True, tooltip=tip
    )


def colours(images: Tensor) -> Tensor:
    """An IMAGE as (T, H, W, 3). Transparent parts become white."""
    images = images[..., None] if images.ndim == 3 else images
    if images.shape[3] in (2, 4):
        images = 1 + (images[..., :-1] - 1) * images[..., -1:]
    return images.expand(-1, -1, -1, 3)


def photo(image: Tensor) -> Tensor:
    """An IMAGE as (H, W, 3) uint8."""
    return to_bytes(colours(single(image, "image")[None])[0]).contiguous()


def mask(value: Tensor, what: str = "mask") -> Tensor:
    """A MASK as (H, W)."""
    return single(value.reshape(-1, *value.shape[-2:]), what)


def mesh_from(value: Any) -> Mesh:
    """Core's MESH, which has glTF's axes and linear vertex colours."""
    points = slice(None if value.vertex_counts is None else int(value.vertex_counts[0]))
    faces = slice(None if value.face_counts is None else int(value.face_counts[0]))
    vertices = single(value.vertices, "mesh")[points].float() * TO_OTHER_AXES
    colours = uvs = texture = None
    if value.vertex_colors is not None:
        colours = to_srgb(value.vertex_colors[0][points, :3].float().cpu())
    if value.uvs is not None and value.texture is not None:
        uvs, texture = value.uvs[0][points].float().cpu(), to_bytes(value.texture[0][..., :3].cpu())
    return Mesh(vertices, value.faces[0][faces].long().cpu(), colours, uvs, texture)


def mesh_to(mesh: Mesh) -> Any:
    """A vertex-coloured mesh as core's MESH. It is unlit: a photo's colours hold its light."""
    return Types.MESH(
        vertices=(mesh.vertices * TO_OTHER_AXES)[None],
        faces=mesh.faces[None],
        vertex_colors=None if mesh.colours is None else to_linear(mesh.colours)[None],
        unlit=True,
    )


def points(text: str) -> list[Point]:
    """Core's JSON list of {"x": ..., "y": ...}, or of [x, y]."""
    try:
        pairs = (
            (p["x"], p["y"]) if isinstance(p, dict) else p for p in json.loads(text.strip() or "[]")
        )
        return [(float(x), float(y)) for x, y in pairs]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            'Write points as [{"x": 320, "y": 200}], in pixels of the photo.'
        ) from error


def box(value: Any) -> Box | None:
    """One box about all those of a BOUNDING_BOX, which detectors nest in lists."""
    if isinstance(value, dict):
        return value["x"], value["y"], value["x"] + value["width"], value["y"] + value["height"]
    boxes = [found for item in value or () if (found := box(item))]
    if not boxes:
        return None
    left, top, right, bottom = zip(*boxes, strict=True)
    return min(left), min(top), max(right), max(bottom)


def geometry(value: dict[str, Any]) -> tuple[Tensor, float | None]:
    """The depth, with sky at infinity, and any field of view of a MOGE_ or DA3_GEOMETRY."""
    if "mode" not in value and "intrinsics" not in value:
        raise InputError(
            "This geometry is a panorama's. Use Run MoGe Inference on an ordinary photo."
        )
    depth = single(value["depth"], "geometry").float()
    if "mask" in value:
        depth = depth.where(value["mask"][0].bool().cpu(), torch.inf)
    if "sky" in value:
        depth = depth.where(value["sky"][0].cpu() < 0.5, torch.inf)
    if "intrinsics" not in value:
        return depth, None
    # MoGe's are normalised and DA3's are in pixels of a size that it does not report. Both are
    # centred, so this ratio holds for either. DA3 gives the identity where it has none.
    focal, _, centre = value["intrinsics"].flatten()[:3].tolist()
    return depth, math.degrees(2 * math.atan2(centre, focal)) if centre > 0 else None
