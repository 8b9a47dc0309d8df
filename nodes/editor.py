"""What the editors in js/ are sent, and the one question that they ask."""

import io
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..warphammer.backbones import FORMATS
from ..warphammer.geometry.cache import Cache
from ..warphammer.geometry.cameras import Size, horizontal_fov
from ..warphammer.geometry.ground import find_ground
from ..warphammer.geometry.keyframes import Script
from ..warphammer.geometry.paths import EASINGS
from ..warphammer.geometry.subject import Subject
from ..warphammer.limits import check_frames, check_pixels
from ..warphammer.render.preview import preview
from ..warphammer.tensors import resize
from . import moves
from .host import folders
from .sockets import choose

SHOWN_FRAMES = 400
SHOWN_PIXELS = 900 * 600


def scene(cache: Cache, subject: Subject) -> dict[str, Any]:
    (content, layout), ground = preview(cache), find_ground(cache.photo)
    rig = {
        "pivot": subject.pivot.tolist(),
        "up": subject.up.tolist(),
        "intrinsics": cache.photo.intrinsics.tolist(),
        "size": cache.photo.size,
    }
    floor = ground and float(ground.height(subject.pivot))
    return layout | {"file": folders.temporary(content, ".bin"), "rig": rig, "floor": floor}


def selection(photo: Tensor, mask: Tensor) -> dict[str, Any]:
    """The photo with all but its `mask` dimmed, for picking points on."""
    own, file = Size.of(photo), io.BytesIO()
    size = own.within(SHOWN_PIXELS)
    inside = resize(255 * mask[..., None].byte(), size) / 255
    shown = (resize(photo, size) * 0.3 + torch.tensor([0, 10, 60])).lerp(
        resize(photo, size).float(), inside
    )
    Image.fromarray(shown.byte().numpy()).save(file, "JPEG", quality=85)
    return {"file": folders.temporary(file.getvalue(), ".jpg"), "size": own}


def answer(question: Mapping[str, Any]) -> dict[str, Any]:
    """The cameras for a node's widgets, after any one edit of its keys. It reads no file."""
    rig, script, move = question["rig"], Script.parse(question["path"]), question["move"]
    subject = Subject(*(np.array(rig[name], float).reshape(3) for name in ("pivot", "up")))
    lens, own = torch.tensor(rig["intrinsics"], dtype=torch.float32).view(3, 3), Size(*rig["size"])
    check_pixels(*own, "The photo")
    if move["move"] != moves.KEYFRAMES:
        script = script.traced(subject, moves.chosen(move, script))
    if "place" in question:
        position = np.array(question["place"]["position"], float).reshape(3)
        script = script.placed(subject, question["place"]["index"], position)
    if "insert" in question:
        script = script.inserted(subject, float(question["insert"]))
    script = Script.parse(script.text())
    edited = question.keys() & {"place", "insert"}
    chosen, clip = (
        script.move if edited else moves.chosen(move, script),
        choose(FORMATS, question["video_model"]),
    )
    check_frames(frames := question["frames"] or clip.frames)
    times = choose(EASINGS, question["easing"])(np.linspace(0, 1, min(frames, SHOWN_FRAMES)))
    both = np.concatenate([times, [key.time for key in script.keys]])
    path = chosen(subject, both[:, None]).cameras(lens, own).framed(clip.size_for(own))
    cameras = [
        {
            "pose": pose[:3].flatten().tolist(),
            "lens": k[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
            "fov": horizontal_fov(k, path.size),
        }
        for pose, k in zip(path.poses, path.intrinsics, strict=True)
    ]
    return {
        "path": script.text(),
        "keys": [asdict(key) for key in script.keys],
        "keyCameras": cameras[len(times) :],
        "cameras": cameras[: len(times)],
        "times": times.tolist(),
        "size": path.size,
        "frames": frames,
        "fps": clip.fps,
    }
