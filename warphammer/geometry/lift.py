"""From a photo and its depth to a cache."""

import torch
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..limits import GRID_PIXELS, check_pixels
from ..tensors import fill_nearest, resize
from .cache import Cache, View
from .cameras import Size, check_intrinsics, intrinsics_from_fov
from .depth import remove_flying, resample_inverse, touching_top
from .sky import find_sky


def lift(
    image: Tensor, depth: Tensor, intrinsics: Tensor | None = None, sky: Tensor | None = None
) -> Cache:
    """Lift a photo (H, W, 3) uint8 with z-depth of any size. The cache is on the CPU.

    Infinite depth is sky, as are the `sky` mask and any large gap in the depth (NaN, zero or less)
    that reaches the top edge. Other gaps take the depth beside them.
    """
    size = Size.of(image)
    check_pixels(*size, "The photo")
    check_same_picture(Size.of(depth), size, "depth map")
    intrinsics = intrinsics_from_fov(size) if intrinsics is None else intrinsics.float().cpu()
    check_intrinsics(intrinsics)
    grid = size.within(GRID_PIXELS)

    # Clean the map where its edges are sharpest: at its own size, unless that is above the grid's.
    depth = depth.float().cpu()
    own = Size.of(depth) if depth.numel() < grid.pixels else grid
    inverse = resample_inverse((1 / depth).where(depth > 0, torch.nan), own).numpy()
    solid = (inverse > 0) & (inverse < 1e30)
    far = ndimage.binary_opening(inverse == 0) | touching_top(~solid)
    far = ndimage.binary_propagation(far, mask=inverse == 0)
    if sky is not None:
        far |= fit_mask(sky, size, own, "sky mask").numpy()
    solid &= ~far
    if solid.mean() < 0.001:
        raise InputError(
            "The depth map has no usable values: it is all sky, zero, NaN or infinite. "
            "Check the map and its kind."
        )
    focal = float(intrinsics[0, 0]) * own.width / size.width
    inverse = remove_flying(fill_nearest(inverse, solid), focal) * ~far
    depth = 1 / resample_inverse(torch.from_numpy(inverse), grid)
    return Cache((View(image.cpu(), depth, intrinsics),))


def lift_estimate(
    image: Tensor, depth: Tensor, intrinsics: Tensor | None = None, sky: Tensor | None = None
) -> Cache:
    """`lift` for depth from a model that does not know sky: without a mask, it is looked for."""
    if sky is None and not depth.isinf().any():
        sky = find_sky(image, depth)
    return lift(image, depth, intrinsics, sky)


def fit_mask(mask: Tensor, photo: Size, grid: Size, what: str = "mask") -> Tensor:
    """A bool or 0..1 mask (H, W) of any size, as bool on the depth grid."""
    check_same_picture(Size.of(mask), photo, what)
    return resize(mask.cpu().float().nan_to_num()[..., None], grid)[..., 0] > 0.5


def check_same_picture(size: Size, photo: Size, what: str) -> None:
    """Maps may be resized freely, but one that lies on its side belongs to the unrotated file."""
    check_pixels(*size, f"The {what}")
    shape, photo_shape = size.width / size.height, photo.width / photo.height
    if abs(shape * photo_shape - 1) < 0.05 and abs(photo_shape - 1) > 0.1:
        raise InputError(
            f"The {what} is {size.width}x{size.height} but the photo is {photo.width}x"
            f"{photo.height}: one is turned on its side. Make the {what} from the upright photo."
        )
