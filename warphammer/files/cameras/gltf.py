"""An animated camera in a glTF file, as Blender reads and writes it. No library here does that."""

import base64
import json
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline, interp1d
from scipy.spatial.transform import Rotation, Slerp

from ...errors import InputError
from ...geometry.cameras import DEFAULT_FPS, CameraPath, Size
from ...geometry.recording import FLIP, Recording
from ...limits import check_frames
from .text import lens

FLOAT, WIDTHS = 5126, {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
REST = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
MAX_ANCESTORS = 64

Curve = tuple[np.ndarray, np.ndarray, str]  # times, values and interpolation


def read(path: Path) -> Recording:
    """The first moving perspective camera, with the motion of its parents."""
    data, binary = path.read_bytes(), b""
    if data.startswith(b"glTF"):
        end = 20 + struct.unpack_from("<I", data, 12)[0]
        data, binary = data[20:end], data[end + 8 :]
    content = json.loads(data)
    nodes = content.get("nodes", [])
    parents = {child: n for n, node in enumerate(nodes) for child in node.get("children", ())}
    for index in (n for n, node in enumerate(nodes) if "camera" in node):
        chain = [index]
        while chain[-1] in parents and len(chain) < MAX_ANCESTORS:
            chain.append(parents[chain[-1]])
        camera, curves = content["cameras"][nodes[index]["camera"]], _curves(content, binary, chain)
        if curves and "perspective" in camera:
            break
    else:
        raise InputError(
            "It has no moving camera. In Blender's export, tick Cameras and Animation."
        )

    keys = np.concatenate([curve[0] for curve in curves.values()])
    keys = keys[np.unique(keys.round(6), return_index=True)[1]]
    step = min(float(np.median(np.diff(keys))) if len(keys) > 1 else 1, 1.0)
    step = step if step < 0.15 else 1 / DEFAULT_FPS  # sparse keys are not frames
    check_frames(frames := round((keys[-1] - keys[0]) / step) + 1)
    times, poses = np.linspace(keys[0], keys[-1], frames), np.eye(4)
    if len(keys) == frames and np.abs(keys - times).max() < 0.01 * step:
        times = keys  # the frames' own times, as float32 rounded them
    for node in chain:
        poses = (
            _local(nodes[node], {k[1]: v for k, v in curves.items() if k[0] == node}, times) @ poses
        )
    poses[:, :3, :3] /= np.linalg.norm(poses[:, :3, :3], axis=1, keepdims=True)

    ours, view = camera.get("extras", {}).get("warphammer", {}), camera["perspective"]
    size = Size(*ours.get("size", (round(720 * view.get("aspectRatio", 16 / 9)), 720)))
    focal, lenses = size.height / 2 / math.tan(view["yfov"] / 2), ours.get("intrinsics", ())
    lenses = (
        lenses if len(lenses) == frames else lens(focal, focal, size.width / 2, size.height / 2)
    )
    fps = round((frames - 1) / (times[-1] - times[0]), 3) if frames > 1 else DEFAULT_FPS
    return Recording.of(poses @ FLIP, np.array(lenses), size, fps)


def _curves(
    content: dict[str, Any], binary: bytes, nodes: list[int]
) -> dict[tuple[int, str], Curve]:
    def values(index: int) -> np.ndarray:
        accessor = content["accessors"][index]
        view, width = content["bufferViews"][accessor["bufferView"]], WIDTHS[accessor["type"]]
        uri = content["buffers"][view["buffer"]].get("uri")
        if (uri and not uri.startswith("data:")) or accessor["componentType"] != FLOAT:
            raise InputError("Its animation is compressed or in another file. Export a plain .glb.")
        source = base64.b64decode(uri.partition(",")[2]) if uri else binary
        start, shape = (
            view.get("byteOffset", 0) + accessor.get("byteOffset", 0),
            (accessor["count"], width),
        )
        return np.frombuffer(source, "<f4", math.prod(shape), start).reshape(shape).astype(float)

    curves: dict[tuple[int, str], Curve] = {}
    for animation in content.get("animations", ()):
        for channel in animation["channels"]:
            target = channel["target"].get("node"), channel["target"]["path"]
            if target[0] in nodes and target[1] in REST and target not in curves:
                sampler = animation["samplers"][channel["sampler"]]
                kind = sampler.get("interpolation", "LINEAR")
                curves[target] = values(sampler["input"])[:, 0], values(sampler["output"]), kind
    return curves


def _local(node: dict[str, Any], curves: dict[str, Curve], times: np.ndarray) -> np.ndarray:
    matrices = np.tile(
        np.reshape(node.get("matrix", np.eye(4)), (4, 4)).T, (len(times), 1, 1)
    ).astype(float)
    if "matrix" not in node:
        shift, turn, scale = (
            _at(curves[name], times) if name in curves else np.array([node.get(name, rest)], float)
            for name, rest in REST.items()
        )
        matrices[:, :3, :3], matrices[:, :3, 3] = (
            Rotation.from_quat(turn).as_matrix() * scale[:, None],
            shift,
        )
    return matrices


def _at(curve: Curve, times: np.ndarray) -> np.ndarray:
    keys, values, kind = curve
    times = times.clip(keys[0], keys[-1])
    if len(keys) == 1:
        return values[None, len(values) // 2]
    if kind == "CUBICSPLINE":
        return CubicHermiteSpline(keys, values[1::3], (values[::3] + values[2::3]) / 2)(times)
    if kind == "LINEAR" and values.shape[1] == 4:
        return Slerp(keys, Rotation.from_quat(values))(times).as_quat()
    return interp1d(keys, values, "previous" if kind == "STEP" else "linear", 0)(times)


def write(cameras: CameraPath, path: Path) -> None:
    """glTF cannot animate a lens, so other programs see the first frame's. Ours is in `extras`."""
    poses, (width, height) = FLIP @ cameras.poses.double().numpy() @ FLIP, cameras.size
    turns = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    turns[1:] *= np.cumprod(np.where((turns[1:] * turns[:-1]).sum(1) < 0, -1, 1))[:, None]
    arrays = [
        each.astype("<f4") for each in (np.arange(len(poses)) / cameras.fps, poses[:, :3, 3], turns)
    ]
    starts = np.cumsum([0, *(each.nbytes for each in arrays)]).tolist()
    accessors: list[dict[str, Any]] = [
        {"bufferView": n, "componentType": FLOAT, "count": len(poses), "type": kind}
        for n, kind in enumerate(WIDTHS)
    ]
    accessors[0] |= {"min": [0], "max": [float(arrays[0][-1])]}
    yfov = 2 * math.atan(height / 2 / float(cameras.intrinsics[0, 1, 1]))
    camera = {
        "type": "perspective",
        "perspective": {"yfov": yfov, "aspectRatio": width / height, "znear": 0.01, "zfar": 10_000},
        "extras": {"warphammer": {"size": cameras.size, "intrinsics": cameras.intrinsics.tolist()}},
    }
    channels = [
        {"sampler": n, "target": {"node": 0, "path": name}} for n, name in enumerate([*REST][:2])
    ]
    content = {
        "asset": {"version": "2.0", "generator": "WarpHammer"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "WarpHammer camera", "camera": 0}],
        "cameras": [camera],
        "animations": [
            {"channels": channels, "samplers": [{"input": 0, "output": n} for n in (1, 2)]}
        ],
        "accessors": accessors,
        "bufferViews": [
            {"buffer": 0, "byteOffset": start, "byteLength": each.nbytes}
            for start, each in zip(starts, arrays, strict=False)
        ],
        "buffers": [{"byteLength": starts[-1]}],
    }
    text = json.dumps(content).encode()
    chunks = {
        b"JSON": text + b" " * (-len(text) % 4),
        b"BIN\0": b"".join(each.tobytes() for each in arrays),
    }
    body = b"".join(struct.pack("<I", len(part)) + kind + part for kind, part in chunks.items())
    path.write_bytes(b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body)
