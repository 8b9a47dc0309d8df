"""Small tensor tools that the whole library shares."""

import copy
import dataclasses
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from .errors import InputError

CPU = torch.device("cpu")


def chosen_device(name: str | None) -> torch.device:
    """The command line's --device."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("This PyTorch finds no CUDA device. Leave out --device.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def moved[T](value: T, device: torch.device | str) -> T:
    """A tensor, or a dataclass or tuple of them, on another device."""
    item: Any = value
    if isinstance(item, Tensor):
        item = item.to(device)
    elif type(item) is tuple:
        item = tuple(moved(part, device) for part in item)
    elif dataclasses.is_dataclass(item) and not isinstance(item, type):
        item = copy.copy(item)  # not the constructor: it would check the contents again
        vars(item).update({name: moved(part, device) for name, part in vars(item).items()})
    return item


def allocate(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An uninitialised tensor for a whole clip.

    Host memory comes from NumPy, which asks for huge pages; faulting in gigabytes of small pages
    would take longer than rendering them.
    """
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(shape, torch.empty(0, dtype=dtype).numpy().dtype))


def take(table: Tensor, index: Tensor) -> Tensor:
    """table[..., index], in the spelling that is fastest on each device."""
    if table.device.type != "cpu":
        return table.gather(-1, index.expand(*table.shape[:-1], -1))
    taken = table.new_empty(*table.shape[:-1], len(index))
    for row in np.ndindex(*table.shape[:-1]):
        torch.index_select(table[row], 0, index, out=taken[row])
    return taken


def add_product(total: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """total += a * b. The CPU does not vectorise the one-pass form when a factor is broadcast."""
    fused = total.device.type != "cpu" or a.shape == b.shape
    return total.addcmul_(a, b) if fused else total.add_(a * b)


def to_bytes(image: Tensor) -> Tensor:
    """Colours in 0..1 as uint8."""
    return (image.float() * 255).nan_to_num_().clamp_(0, 255).round_().to(torch.uint8)


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Resample an (H, W, C) uint8 or float image to (width, height), without aliasing."""
    if (image.shape[1], image.shape[0]) == size:
        return image
    pixels = image.permute(2, 0, 1)[None]
    if image.device.type != "cpu":  # only the CPU resamples bytes
        pixels = pixels.float()
    pixels = F.interpolate(pixels, (size[1], size[0]), mode="bilinear", antialias=True)
    if pixels.dtype != image.dtype:
        pixels = pixels.round().to(image.dtype)
    return pixels[0].permute(1, 2, 0)


def cover(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Float images (T, H, W, C) cropped about their centre to the shape of `size`, at that size."""
    (height, width), (new_width, new_height) = images.shape[1:3], size
    if (width, height) == size:
        return images
    scale = max(new_width / width, new_height / height)
    left, top = int((width - new_width / scale) / 2), int((height - new_height / scale) / 2)
    cropped = images[:, top : height - top, left : width - left]
    return torch.stack([resize(image, size) for image in cropped])


def sample(texture: Tensor, where: Tensor) -> Tensor:
    """Look a (C, H, W) texture up at (B, h, w, 2) places, -1..1 from edge to edge: (B, C, h, w)."""
    textures = texture.expand(len(where), -1, -1, -1)
    return F.grid_sample(textures, where, padding_mode="border", align_corners=False)


def fill_nearest(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give every pixel of (H, W, ...) the value of the nearest `known` pixel."""
    if known.all():
        return values
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def to_srgb(linear: Tensor) -> Tensor:
    """Linear colours (N, 3) as sRGB."""
    from kornia.color import linear_rgb_to_rgb

    return linear_rgb_to_rgb(linear.clamp(0, 1)[..., None, None])[..., 0, 0]


def to_linear(srgb: Tensor) -> Tensor:
    """sRGB colours (N, 3) as linear."""
    from kornia.color import rgb_to_linear_rgb

    return rgb_to_linear_rgb(srgb[..., None, None])[..., 0, 0]
