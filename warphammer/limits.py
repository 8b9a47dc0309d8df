"""Size limits, and the checks that refuse a job before it starts."""

import psutil
import torch

from .errors import InputError

MAX_PIXELS = 150_000_000  # of a photo or a frame
MAX_FRAMES = 10_000
MAX_FACES = 20_000_000
GRID_PIXELS = 1920 * 1080  # depth and masks are held at no more than this; colour keeps its size


def check_pixels(width: int, height: int, what: str) -> None:
    if min(width, height) < 2 or width * height > MAX_PIXELS:
        raise InputError(
            f"{what} is {width}x{height}. It must be at least 2x2 and at most "
            f"{MAX_PIXELS // 10**6} megapixels."
        )


def check_frames(frames: int) -> None:
    if not 1 <= frames <= MAX_FRAMES:
        raise InputError(f"A path has 1 to {MAX_FRAMES} frames, not {frames}.")


def check_memory(
    frames: int, size: tuple[int, int], pixel_bytes: int, device: torch.device
) -> None:
    """Refuse a clip that would not fit in the memory that is free on `device`."""
    needed = frames * size[0] * size[1] * pixel_bytes
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + idle
    else:
        free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{frames} frames of {size[0]}x{size[1]} need {needed / 1e9:.1f} GB of memory and "
            f"{free / 1e9:.1f} GB is free. Choose fewer frames or a smaller size."
        )
