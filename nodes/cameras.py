"""Camera moves."""

import inspect
from collections.abc import Callable
from typing import Any

from comfy_api.latest import io

from ..warphammer.backbones import FORMATS
from ..warphammer.geometry import paths
from ..warphammer.geometry.cache import Cache
from ..warphammer.limits import MAX_FRAMES
from .sockets import CATEGORY, CacheSocket, CamerasSocket

Setting = tuple[float, float, str]  # least, greatest, tooltip
SHARE = "as a share of the distance to the subject."
APPROACH = (-10, 0.95, f"How far to move in (negative: out), {SHARE}")
FOLLOW = (0, 1, "Turn to keep the subject at its place in the frame.")

# The settings are the library's own parameters, and take their defaults from it.
MOVES: dict[str, tuple[Callable[..., paths.Move], dict[str, Setting]]] = {
    "orbit": (
        paths.orbit,
        {
            "angle": (-3600, 3600, "Degrees about the object. Positive goes to the right."),
            "elevation": (-90, 90, "Degrees that the camera has risen by the end."),
            "radius": (0.05, 10, f"Where the camera ends, {SHARE}"),
        },
    ),
    "spiral": (
        paths.spiral,
        {
            "radius": (0, 2, f"The widest swing, {SHARE}"),
            "turns": (-10, 10, "How many circles."),
            "distance": APPROACH,
        },
    ),
    "dolly": (paths.dolly, {"distance": APPROACH}),
    "dolly zoom": (paths.dolly_zoom, {"distance": APPROACH}),
    "truck": (
        paths.truck,
        {"distance": (-10, 10, f"How far to the right, {SHARE}"), "follow": FOLLOW},
    ),
    "crane": (paths.crane, {"distance": (-10, 10, f"How far up, {SHARE}"), "follow": FOLLOW}),
    "pan": (
        paths.pan,
        {"angle": (-3600, 3600, "Degrees to the right."), "tilt": (-90, 90, "Degrees up.")},
    ),
}


def _widget(move: Callable[..., paths.Move], name: str, setting: Setting) -> Any:
    least, greatest, tooltip = setting
    default = inspect.signature(move).parameters[name].default
    if isinstance(default, bool):
        return io.Boolean.Input(name, default=default, tooltip=tooltip)
    step = 0.5 if greatest >= 90 else 0.01
    return io.Float.Input(
        name, default=default, min=least, max=greatest, step=step, tooltip=tooltip
    )


class CameraPath(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        moves = [
            io.DynamicCombo.Option(name, [_widget(move, *item) for item in settings.items()])
            for name, (move, settings) in MOVES.items()
        ]
        return io.Schema(
            node_id="WarpHammerCameraPath",
            display_name="Camera Path",
            category=CATEGORY,
            description="A camera move that starts at the photo, fitted to the scene and level "
            "with its ground.",
            search_aliases=["orbit", "dolly", "camera move", "trajectory"],
            inputs=[
                CacheSocket.Input(
                    "cache", tooltip="From Fuse, so that moves centre on the object."
                ),
                io.Combo.Input(
                    "video_model",
                    options=list(FORMATS),
                    tooltip="Sets the size, length and frame rate. A draft has the photo's shape.",
                ),
                io.Int.Input(
                    "frames",
                    default=0,
                    min=0,
                    max=MAX_FRAMES,
                    tooltip="0 is the video model's own.",
                ),
                io.Combo.Input(
                    "easing", options=list(paths.EASINGS), tooltip="How the move starts and stops."
                ),
                io.DynamicCombo.Input("move", options=moves, tooltip="The kind of move."),
            ],
            outputs=[
                CamerasSocket.Output(display_name="cameras"),
                io.Int.Output(display_name="width"),
                io.Int.Output(display_name="height"),
                io.Int.Output(display_name="length"),
                io.Float.Output(display_name="fps"),
            ],
        )

    @classmethod
    def execute(
        cls, cache: Cache, video_model: str, frames: int, easing: str, move: dict[str, Any]
    ) -> io.NodeOutput:
        clip, (preset, settings) = FORMATS[video_model], MOVES[move["move"]]
        path = paths.camera_path(
            cache,
            preset(**{name: move[name] for name in settings}),
            frames or clip.frames,
            clip.size_for(cache.photo.size),
            clip.fps,
            easing,
        )
        return io.NodeOutput(path, *path.size, len(path), float(path.fps))
