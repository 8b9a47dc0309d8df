"""Our socket types, and the inputs that several nodes share."""

from collections.abc import Mapping

from comfy_api.latest import io

from ..warphammer.errors import InputError

CATEGORY = "WarpHammer"

CacheSocket = io.Custom("WARPHAMMER_CACHE")
CamerasSocket = io.Custom("WARPHAMMER_CAMERAS")
WarpSocket = io.Custom("WARPHAMMER_WARP")
DepthModelSocket = io.Custom("WARPHAMMER_DEPTH_MODEL")
SamSocket = io.Custom("WARPHAMMER_SAM")
DinoSocket = io.Custom("WARPHAMMER_DINO")
HeliosSocket = io.Custom("WARPHAMMER_HELIOS")
HistorySocket = io.Custom("WARPHAMMER_HISTORY")
Sam3DSocket = io.Custom("WARPHAMMER_SAM3D")
VGGTSocket = io.Custom("WARPHAMMER_VGGT")
MoveSocket = io.Custom("WARPHAMMER_MOVE")
FootageSocket = io.Custom("WARPHAMMER_FOOTAGE")

MASK_TIP = "White on the object; any size."


def choose[T](options: Mapping[str, T], name: str) -> T:
    if name not in options:
        raise InputError(
            f"'{name}' is not here. Choose one of: {', '.join(options) or 'none yet'}."
        )
    return options[name]


def seed_input() -> io.Input:
    tip = "The same seed gives the same result."
    return io.Int.Input(
        "seed", default=0, min=0, max=2**64 - 1, control_after_generate=True, tooltip=tip
    )


def name_input(default: str) -> io.Input:
    return io.String.Input(
        "name", default=default, tooltip="A number is added; nothing is overwritten."
    )
