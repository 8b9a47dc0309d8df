"""The clip that each video model makes best."""

from dataclasses import dataclass

from .errors import InputError
from .geometry.cameras import DEFAULT_FPS, CameraPath, Size

DRAFT_PIXELS = 832 * 480


@dataclass(frozen=True)
class ClipFormat:
    """With no `size`, a clip has the photo's shape. One that `turns` is upright for a portrait."""

    size: Size | None
    frames: int
    fps: float
    turns: bool = False

    def size_for(self, photo: Size) -> Size:
        if self.size is None:
            return photo.within(DRAFT_PIXELS, multiple=2)
        return Size(*self.size[::-1]) if self.turns and photo.height > photo.width else self.size


FORMATS = {
    "draft": ClipFormat(None, 97, DEFAULT_FPS),
    "Helios": ClipFormat(Size(640, 384), 33, 16),
    "GEN3C": ClipFormat(Size(1280, 704), 121, 24),
    "Wan 480p": ClipFormat(Size(832, 480), 81, 16, turns=True),
    "Wan 720p": ClipFormat(Size(1280, 720), 81, 16, turns=True),
}


def check_fit(path: CameraPath, model: str, pixels: int, frames: int) -> None:
    """The sides must be multiples of `pixels`, and the length 1 over a multiple of `frames`."""
    way_out = f"Choose {model} as the video model in Camera Path"
    if path.size.width % pixels or path.size.height % pixels:
        raise InputError(
            f"The warp is {path.size.width}x{path.size.height}, and {model} needs multiples of "
            f"{pixels}. {way_out}."
        )
    if over := (len(path) - 1) % frames:
        raise InputError(
            f"The warp has {len(path)} frames, and {model} needs {frames}n + 1, such as "
            f"{len(path) - over + frames}. {way_out}, with frames at 0."
        )
