"""The conversions between core's payloads and the library's."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from comfy_api.latest import Types
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..warphammer.errors import InputError
from ..warphammer.files.meshes import mesh_from_bytes
from ..warphammer.geometry.cameras import Size, resize_intrinsics
from ..warphammer.geometry.mesh import Mesh
from ..warphammer.geometry.recording import FLIP, Recording
from ..warphammer.geometry.survey import Survey
from ..warphammer.prior.segment import Box, Point
from ..warphammer.tensors import to_bytes, to_linear, to_srgb

TO_OTHER_AXES = torch.tensor([1.0, -1.0, -1.0])  # between OpenCV's and glTF's, either way


def single(batch: Tensor, what: str) -> Tensor:
    if len(batch) != 1:
        raise InputError(
            f"The {what} is a batch of {len(batch)}, and WarpHammer takes one photo. Pick one with "
            "Image From Batch; re-shooting a video is not yet supported."
        )
    return batch[0].cpu()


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
    """Core's MESH, which has glTF's axes and linear vertex colours; or its FILE_3D."""
    if isinstance(value, Types.File3D):
        mesh = mesh_from_bytes(value.get_bytes(), value.format)
        return replace(mesh, vertices=mesh.vertices * TO_OTHER_AXES)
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
    """A mesh as core's MESH. It is unlit: a photo's colours hold its light."""
    return Types.MESH(
        vertices=(mesh.vertices * TO_OTHER_AXES)[None],
        faces=mesh.faces[None],
        vertex_colors=None if mesh.colours is None else to_linear(mesh.colours)[None],
        uvs=None if mesh.uvs is None else mesh.uvs[None],
        texture=None if mesh.texture is None else mesh.texture[None] / 255,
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


def survey(value: dict[str, Any], count: int) -> Survey:
    """A multi-view DA3_GEOMETRY of that many pictures."""
    if "extrinsics" not in value or not value["intrinsics"][..., 0, 2].all():
        raise InputError(
            "This geometry has no cameras. Run Depth Anything 3 Small or Base in multiview mode."
        )
    depth = value["depth"].float().cpu()
    if len(depth) != count or count < 2:
        raise InputError(f"The geometry is of {len(depth)} pictures, and there are {count} here.")
    poses, lenses = (
        torch.eye(4).repeat(count, 1, 1),
        value["intrinsics"].float().cpu().view(-1, 3, 3),
    )
    poses[:, :3] = value["extrinsics"][0, :, :3].float().cpu()
    # Its intrinsics are centred, in pixels of a size that it does not report.
    theirs = Size(*(2 * lenses[0, :2, 2]).round().int().tolist())
    confidence = value.get("confidence", torch.ones_like(depth)).float().cpu()
    return Survey(
        depth, confidence, poses.inverse(), resize_intrinsics(lenses, theirs, Size.of(depth[0]))
    )


def cutouts(images: Tensor, masks: Tensor | None) -> list[tuple[Tensor, Tensor]]:
    """Each picture in bytes, and its object: from `masks`, or else from its transparency."""
    if masks is None and images.shape[-1] != 4:
        raise InputError(
            "Connect a mask of the object in the other picture, as from Object Segment."
        )
    masks = images[..., 3] if masks is None else masks.reshape(-1, *masks.shape[-2:])
    if len(masks) != len(images):
        raise InputError(f"There are {len(images)} other pictures but {len(masks)} masks.")
    found = []
    for image, each in zip(images, masks.cpu(), strict=True):
        # Load Image's mask is white where a picture is transparent, so all round a cut-out.
        around = (
            torch.cat([each[0], each[-1], each[:, 0], each[:, -1]]).mean() > 0.6
            and each.min() < 0.5
        )
        found.append((photo(image[None]), 1 - each if around else each))
    return found


def recording(value: Any) -> Recording:
    """A LOAD3D_CAMERA as a move from the photo's camera to it; or a list of them as it is."""
    cameras = value if isinstance(value, list) else [value]
    poses = np.tile(np.eye(4), (len(cameras), 1, 1))
    for pose, camera in zip(poses, cameras, strict=True):
        pose[:3, 3], target = (
            [camera[name][axis] for axis in "xyz"] for name in ("position", "target")
        )
        if turn := camera.get("quaternion"):
            pose[:3, :3] = Rotation.from_quat([turn[axis] for axis in "xyzw"]).as_matrix()
        else:
            aim = [target - pose[:3, 3], [0, 1, 0]], [[0, 0, -1], [0, 1, 0]]
            pose[:3, :3] = Rotation.align_vectors(*aim, weights=[np.inf, 1])[0].as_matrix()
    if len(cameras) > 1:
        return Recording.of(FLIP @ poses @ FLIP, scaleless=True)
    return Recording.of(np.stack([np.eye(4), FLIP @ poses[0] @ FLIP]))
