"""Finished clips: the raw warp as arrays, and frames as a video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Size
from ..render.compose import flatten
from ..render.warp import Warp
from .access import writing

VIDEO_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
MAX_VIDEO_SIDE = 8192


def save_warp(warp: Warp, path: Path) -> None:
    """Write `rgb`, `valid`, `depth`, `object`, `camera_poses` and `intrinsics` as an .npz."""
    flat = flatten(warp)
    assert flat.object is not None
    intrinsics = warp.path.intrinsics
    arrays = {
        "rgb": flat.colour,
        "valid": flat.depth > 0,
        "depth": flat.depth,
        "object": flat.object,
        "camera_poses": warp.path.poses,
        "intrinsics": intrinsics[0] if (intrinsics == intrinsics[0]).all() else intrinsics,
    }
    with writing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **{k: v.cpu().numpy() for k, v in arrays.items()})


def check_video(path: Path, size: Size) -> None:
    if path.suffix.lower() not in VIDEO_FORMATS:
        raise InputError(f"'{path.name}' is no video name. End it in {', '.join(VIDEO_FORMATS)}.")
    if max(size) > MAX_VIDEO_SIDE:
        raise InputError(f"A video's sides are at most {MAX_VIDEO_SIDE}, not {max(size)}.")


def save_video(runs: Iterable[Tensor], path: Path, size: Size, fps: float) -> None:
    """Write runs of frames (n, H, W, 3) uint8 as H.264."""
    check_video(path, size)
    container = VIDEO_FORMATS[path.suffix.lower()]
    with (
        writing(path) as scratch,
        scratch.open("wb") as file,
        av.open(file, "w", container) as video,
    ):
        rate = Fraction(fps).limit_denominator(1001)
        stream = video.add_stream("h264", rate, options={"crf": "18", "preset": "veryfast"})
        # Every player shows 4:2:0, but that needs even sides.
        layout = "yuv444p" if size.width % 2 or size.height % 2 else "yuv420p"
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *size, layout
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.IEC61966_2_1
        for run in runs:
            for pixels in run.cpu().contiguous().numpy():
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame = frame.reformat(
                    format=layout, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
                )
                video.mux(stream.encode(frame))
        video.mux(stream.encode())
