"""What the command line does: files in, a clip out, estimating whatever was not given."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from .backbones import FORMATS
from .errors import InputError
from .files.cameras import read_cameras
from .files.clips import check_video, save_video, save_warp
from .files.meshes import read_mesh
from .files.pictures import Photo, read_depth, read_mask, read_photo
from .geometry.cache import Cache
from .geometry.cameras import CameraPath, Size, horizontal_fov, intrinsics_from_fov
from .geometry.depth import DepthKind, to_distance
from .geometry.lift import lift, lift_estimate
from .geometry.mesh import Mesh
from .geometry.paths import camera_path, orbit
from .geometry.recording import Recording
from .limits import check_frames, check_memory, check_pixels
from .models import depth as depth_models
from .models.sam import Sam
from .prior.fit import fit_mesh, posed, report
from .prior.fuse import fuse, scale_to_mesh
from .prior.inflate import inflate
from .prior.outline import check_mask, looks_inverted
from .prior.segment import segment
from .render.draft import draft_frames
from .render.warp import PIXEL_BYTES, render_warp
from .tensors import CPU, chosen_device

DRAFT = FORMATS["draft"]


@dataclass(frozen=True, eq=False)
class Given:
    """The contents of the input files."""

    photo: Photo
    depth: tuple[Tensor, DepthKind] | None
    mask: Tensor | None
    mesh: Mesh | None
    cameras: Recording | None


def run(options: Namespace) -> None:
    """Every file is read and every size is checked before a model is loaded."""
    video, output = options.command == "orbit", options.output
    device = chosen_device(options.device)
    given = Given(
        read_photo(options.photo),
        options.depth and read_depth(options.depth),
        options.mask and read_mask(options.mask),
        options.mesh and read_mesh(options.mesh),
        options.cameras and read_cameras(options.cameras),
    )
    own = Size.of(given.photo.image)
    size = Size(*options.size) if options.size else DRAFT.size_for(own) if video else own
    frames = DRAFT.frames if options.frames is None else options.frames
    frames = len(given.cameras.poses) if given.cameras else frames
    check_pixels(*size, "The frame")
    check_frames(frames)
    _check_output(options, size)
    layers = 1 + (options.prior != "none") * (1 if video else 2)
    check_memory(frames, size, layers * PIXEL_BYTES + 1, CPU)
    if given.mask is not None:
        check_mask(given.mask)

    cache = _add_object(_lift(given, options, device), given, options, device)
    if given.cameras and not _in_scene(given, options):
        path = given.cameras.fitted(cache, size, frames, given.cameras.fps)
    elif given.cameras:
        poses, lenses = given.cameras.poses, given.cameras.intrinsics
        lenses = cache.photo.intrinsics.expand(frames, 3, 3) if lenses is None else lenses
        path = CameraPath(poses, lenses, own).framed(size)
    else:
        path = camera_path(
            cache, orbit(360 if options.orbit is None else options.orbit), frames, size
        )

    with tqdm(total=frames * (1 + video), unit="frame", disable=None, leave=False) as bar:

        def counted(runs: Iterator[Tensor]) -> Iterator[Tensor]:
            for some in runs:
                yield some
                bar.update(len(some))

        warp = render_warp(
            cache, path, device=device, on_part=lambda _, part: bar.update(len(part))
        )
        if video:
            save_video(counted(draft_frames(warp, device)), output, size, path.fps)
        else:
            save_warp(warp, output)
    _say(f"Wrote {output}: {frames} frames of {size.width}x{size.height}.")


def _check_output(options: Namespace, size: Size) -> None:
    output: Path = options.output
    if options.command == "orbit":
        check_video(output, size)
    elif output.suffix.lower() != ".npz":
        raise InputError(f"'{output.name}' must end in .npz. For a video, use `warphammer orbit`.")
    if output.is_dir():
        raise InputError(f"'{output}' is a folder. Give a file name.")
    if options.cameras and output.exists() and output.samefile(options.cameras):
        raise InputError(f"'{output}' is also the camera file. Choose another output name.")


def _in_scene(given: Given, options: Namespace) -> bool:
    """Whether the cameras are a plain .npz, in the scene's units and the photo's pixels."""
    return (
        given.cameras is not None
        and given.cameras.size is None
        and options.cameras.suffix.lower() == ".npz"
    )


def _intrinsics(given: Given, options: Namespace) -> Tensor | None:
    """The photo's intrinsics from the camera file, --fov or EXIF data, in that order."""
    size, fov = Size.of(given.photo.image), options.fov
    if not given.cameras or given.cameras.intrinsics is None or not _in_scene(given, options):
        fov = given.photo.fov if fov is None else fov
        return None if fov is None else intrinsics_from_fov(size, fov)
    intrinsics = given.cameras.intrinsics[0]
    implied = horizontal_fov(intrinsics, size)
    if implied > 130:
        raise InputError(
            f"The camera file gives this photo a field of view of {implied:.0f} degrees. Its "
            f"intrinsics must be in pixels of the {size.width}x{size.height} photo."
        )
    if fov is not None and abs(fov - implied) > 1:
        raise InputError(
            f"--fov is {fov:g}, but the camera file says {implied:.1f}. Give only one."
        )
    return intrinsics


def _lift(given: Given, options: Namespace, device: torch.device) -> Cache:
    image, intrinsics = given.photo.image, _intrinsics(given, options)
    if given.depth:
        kind = options.depth_kind or given.depth[1]
        depth = to_distance(given.depth[0], kind)
        if kind == "metric":
            return lift(image, depth, intrinsics)
    else:
        source = options.depth_model or depth_models.HUB_MODELS[0]
        _say(f"Estimating depth with {source}.")
        estimate = depth_models.DepthModel(source).to(device)(image)
        depth = estimate.depth
        if intrinsics is None:
            intrinsics = intrinsics_from_fov(Size.of(image), estimate.fov)
    cache = lift_estimate(image, depth, intrinsics)
    return scale_to_mesh(cache, given.mesh) if given.mesh and options.posed else cache


def _add_object(cache: Cache, given: Given, options: Namespace, device: torch.device) -> Cache:
    mask, plain = given.mask, options.prior == "none"
    if given.mesh and options.posed:
        return fuse(cache, mask, given.mesh)
    if mask is None:
        if plain and given.cameras and options.command == "orbit":
            return cache  # nothing would use the mask
        _say("Finding the object with SAM 2.1.")
        mask = segment(Sam().to(device), given.photo.image)
        if not mask.any():
            if plain:
                return cache
            raise InputError("No object stands out in this photo. Give --mask, or --prior none.")
    guessed = given.depth and not options.depth_kind and options.depth.suffix.lower() != ".npy"
    if guessed and looks_inverted(cache.photo, mask):
        raise InputError(
            f"Read as usual, '{options.depth.name}' puts the object behind its background. "
            "Say what it holds with --depth-kind: metric if near is dark; inverse or relative if "
            "it is white."
        )
    if given.mesh:
        fit = fit_mesh(cache, mask, given.mesh)
        _say(report(fit))
        return fuse(cache, mask, posed(cache, mask, given.mesh, fit))
    return fuse(cache, mask, None if plain else inflate(cache, mask))


def _say(text: str) -> None:
    print(text, file=sys.stderr)
