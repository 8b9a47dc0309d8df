"""Clips: the raw warp as arrays, and frames as a video."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Size
from ..limits import check_frames, check_memory
from ..render.compose import flatten
from ..render.warp import Warp
from ..tensors import CPU
from .access import reading, writing
from .cameras.text import in_order
from .pictures import read_photo

VIDEO_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
MAX_VIDEO_SIDE = 8192
FRAME_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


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


def read_warp(path: Path) -> tuple[Tensor, Tensor]:
    """Its `rgb` and `valid`."""
    with reading(path, "warp"), np.load(path, allow_pickle=False) as file:
        if not {"rgb", "valid"} <= set(file):
            raise InputError("It has no 'rgb' and 'valid'. Write it with `warphammer warp`.")
        rgb, valid = torch.from_numpy(file["rgb"]), torch.from_numpy(file["valid"]).bool()
        if rgb.shape != (*valid.shape, 3) or rgb.ndim != 4:
            raise InputError("Its 'rgb' and 'valid' are not of one clip.")
        return rgb, valid


def read_frames(path: Path) -> Tensor:
    """(T, H, W, 3) uint8, upright, of a video file or a folder of pictures."""
    frames: list[Tensor] = []
    for frame in _stills(path) if path.is_dir() else _decoded(path):
        frames.append(frame)
        check_frames(len(frames))
        check_memory(len(frames), Size.of(frame), 3, CPU)  # stacking takes as much again
    if len({each.shape for each in frames}) != 1:
        raise InputError(f"'{path.name}' holds no frames, or frames of different sizes.")
    return torch.stack(frames)


def _stills(folder: Path) -> Iterator[Tensor]:
    for file in sorted(folder.glob("[!.]*"), key=lambda each: in_order(each.name)):
        if file.suffix.lower() in FRAME_SUFFIXES:
            yield read_photo(file).image


def _decoded(path: Path) -> Iterator[Tensor]:
    with reading(path, "video"), path.open("rb") as file, av.open(file, "r") as video:
        for frame in video.decode(video=0):
            yield torch.from_numpy(frame.to_ndarray(format="rgb24")).rot90(frame.rotation // 90)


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
