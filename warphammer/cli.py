"""The `warphammer` command: its arguments and its errors. The work is in `job`."""

import argparse
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        {"convert": _convert, "score": _score}.get(options.command, _clip)(parser, options)
    except InputError as error:
        print(f"warphammer: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


# These import late, since --help should not wait for torch.
def _clip(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.cameras and (options.orbit is not None or options.frames is not None):
        parser.error("--cameras is the whole path: leave out --orbit and --frames")
    if options.posed and not options.mesh:
        parser.error("--posed describes a mesh: give --mesh")
    if options.mesh and options.prior:
        parser.error("--mesh is the prior: leave out --prior")

    from .job import run

    run(options)


def _convert(_: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from .conversion import Conversion

    job = Conversion.of(options.model)
    with tqdm(total=len(job), unit="tensor", disable=None, leave=False) as bar:
        job.write(options.output, options.precision, on_tensor=bar.update)


def _score(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if (options.mask or options.perceptual) and not options.truth:
        parser.error("--mask and --perceptual need --truth")

    from .score_job import run

    run(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("warphammer", description="One photo to a camera move.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, output, summary in (
        ("orbit", "OUT.mp4", "a draft video, with the holes filled smoothly"),
        ("warp", "OUT.npz", "the raw warp: colour, depth and masks for every frame"),
    ):
        add = commands.add_parser(name, help=summary, description=f"Writes {summary}.").add_argument
        add("photo", type=Path, metavar="PHOTO")
        add("-o", "--output", type=Path, required=True, metavar=output)
        add("--depth", type=Path, metavar="FILE", help=".npy of z-depth, or an 8- or 16-bit image")
        add(
            "--depth-kind",
            choices=("inverse", "relative", "metric"),
            help="what --depth holds, if not the usual for its file type; in the first two, "
            "near is white",
        )
        add("--depth-model", metavar="NAME", help="hub name or folder (default: ZoeDepth)")
        add("--mask", type=Path, metavar="FILE", help="white or opaque on the object")
        add("--fov", type=_number, metavar="DEG", help="horizontal field of view")
        add("--orbit", type=_number, metavar="DEG", help="positive is to the right (default: 360)")
        add("--frames", type=int, metavar="N", help="default: 97")
        add(
            "--cameras",
            type=Path,
            metavar="FILE",
            help=".npz of camera_poses, or another tool's file",
        )
        add("--size", type=_size, metavar="WxH", help="crops to this shape; never stretches")
        add("--prior", choices=("inflate", "none"), help="default: inflate")
        add(
            "--mesh",
            type=Path,
            metavar="FILE",
            help="the object's mesh, as the prior; it is fitted",
        )
        add("--posed", action="store_true", help="the mesh is in the photo's OpenCV frame already")
        add("--device", choices=("cpu", "cuda"), help="default: cuda where there is one")
    summary = "a video model's download as one file that loads quickly"
    add = commands.add_parser(
        "convert", help=summary, description=f"Writes {summary}."
    ).add_argument
    add("model", type=Path, metavar="MODEL", help="its folder or file")
    add("-o", "--output", type=Path, required=True, metavar="OUT.safetensors")
    add("--precision", choices=("bf16", "fp8"), required=True)
    summary = "how well a video followed its camera path"
    _score_arguments(commands.add_parser("score", help=summary, description=f"Prints {summary}."))
    return parser


def _score_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("video", type=Path, metavar="VIDEO", help="a video file, or a folder of its frames")
    requested = parser.add_mutually_exclusive_group(required=True).add_argument
    requested("--warp", type=Path, metavar="FILE", help="from `warphammer warp`")
    requested("--cameras", type=Path, metavar="FILE", help="only the requested path")
    found = parser.add_mutually_exclusive_group().add_argument
    found("--found", type=Path, metavar="FILE", help="the cameras that the video shows")
    found("--vggt", type=Path, metavar="FILE", help="VGGT's checkpoint, to find those")
    add("--truth", type=Path, metavar="VIDEO", help="the true frames")
    add("--mask", type=Path, metavar="FILE", help="the object in the first true frame")
    add("--perceptual", action="store_true", help="LPIPS and CLIP-F too")
    add("--plot", type=Path, metavar="OUT.png", help="the errors by angle")
    add("--device", choices=("cpu", "cuda"), help="default: cuda where there is one")


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,6})[xX](\d{1,6})", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 1280x704")
    return int(match[1]), int(match[2])


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a finite number")
    return value
