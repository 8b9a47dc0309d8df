"""Photos, masks and depth maps, as people save them."""

import io
import math
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, ImageOps
from torch import Tensor

from ..errors import InputError
from ..geometry.depth import DepthKind, single_channel
from ..limits import check_pixels
from ..tensors import to_bytes
from .access import reading

FILM_DIAGONAL = math.hypot(36, 24)  # mm


@dataclass(frozen=True, eq=False)
class Photo:
    """An upright sRGB `image` (H, W, 3) uint8, and the horizontal `fov` from its EXIF data."""

    image: Tensor
    fov: float | None = None


def read_photo(path: Path) -> Photo:
    """Transparent parts become white."""
    with reading(path, "photo"):
        picture = _open(path)
        if picture.mode.startswith(("I", "F")):
            image = to_bytes(_values(picture)).expand(-1, -1, 3).contiguous()
        else:
            colour = _to_srgb(picture)
            if picture.has_transparency_data:
                alpha = picture.convert("RGBA").getchannel("A")
                colour = Image.composite(colour, Image.new("RGB", colour.size, "white"), alpha)
            image = torch.from_numpy(np.array(colour))
        lens = picture.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(lens, int) or not 8 <= lens <= 2000:
        return Photo(image)
    focal = lens / FILM_DIAGONAL * math.hypot(*picture.size)
    return Photo(image, math.degrees(2 * math.atan(picture.width / 2 / focal)))


def read_mask(path: Path) -> Tensor:
    """(H, W) bool: what is opaque in a cut-out; else what is bright, even if that is only 1."""
    with reading(path, "mask"):
        if path.suffix.lower() == ".npy":
            values = _read_array(path)
        else:
            picture = _open(path)
            values = _values(picture).amax(-1)
            if picture.has_transparency_data:
                alpha = _values(picture.convert("RGBA").getchannel("A"))[..., 0]
                values = alpha if alpha.min() < 0.5 else values
    values = values.nan_to_num()
    return values > values.max().clamp_min(0) / 2


def read_depth(path: Path) -> tuple[Tensor, DepthKind]:
    """A depth map's values (H, W), and the kind that such a file usually holds.

    Arrays and float pictures are distances. So is a 16-bit picture, in millimetres, unless it has
    been stretched up to white; then, like an 8-bit picture, it is inverse depth.
    """
    with reading(path, "depth map"):
        if path.suffix.lower() == ".npy":
            return _read_array(path), "metric"
        picture = _open(path)
        values = single_channel(_values(picture))
    if picture.mode == "F":
        return values, "metric"
    # Sensors also write 65535, for "too far", but leave a wide gap below it.
    if picture.mode.startswith("I") and not ((values > 0.95) & (values < 1)).any():
        return (values * 65.535).where(values < 1, torch.inf), "metric"
    return values, "inverse"


def _open(path: Path) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            opened = Image.open(path)
        except Image.DecompressionBombError as error:
            raise InputError(f"The picture is too large. Scale it down. ({error})") from error
    with opened:
        check_pixels(*opened.size, "The picture")
        # A phone's JPEG may carry a gain map or a preview as a second picture.
        if opened.format != "MPO" and getattr(opened, "n_frames", 1) > 1:
            raise InputError(
                "It holds several frames, and one picture is needed. Export one frame."
            )
        return ImageOps.exif_transpose(opened)


def _to_srgb(picture: Image.Image) -> Image.Image:
    profile = picture.info.get("icc_profile")
    if profile and picture.mode in ("RGB", "RGBA", "CMYK"):
        source = picture if picture.mode == "CMYK" else picture.convert("RGB")
        try:
            converted = ImageCms.profileToProfile(
                source, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
        except ImageCms.PyCMSError:  # viewers ignore a profile that does not fit, too
            converted = None
        if converted is not None:
            return converted
    return (picture.convert("RGBA") if picture.mode == "P" else picture).convert("RGB")


def _values(picture: Image.Image) -> Tensor:
    """(H, W, C) float, with white at 1."""
    if picture.mode.startswith(("I", "F")):
        values = np.array(picture, np.float32)[..., None] / (1 if picture.mode == "F" else 65535)
    else:
        plain = picture if picture.mode == "L" else picture.convert("RGBA").convert("RGB")
        values = np.atleast_3d(np.array(plain, np.float32)) / 255
    return torch.from_numpy(values)


def _read_array(path: Path) -> Tensor:
    array = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
    if array.ndim != 2 or array.dtype.kind not in "fiub":
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}; (H, W) numbers are needed."
        )
    check_pixels(array.shape[1], array.shape[0], "The array")
    return torch.from_numpy(np.array(array, np.float32, order="C"))
