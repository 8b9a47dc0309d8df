"""The moves that Camera Path offers, and their settings."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from comfy_api.latest import io

from ..warphammer.geometry import paths
from ..warphammer.geometry.keyframes import Script
from .sockets import choose

KEYFRAMES = "keyframes"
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


def move_input() -> io.Input:
    options = [
        io.DynamicCombo.Option(name, [_widget(move, *item) for item in settings.items()])
        for name, (move, settings) in MOVES.items()
    ]
    options.append(io.DynamicCombo.Option(KEYFRAMES, []))
    return io.DynamicCombo.Input("move", options=options, tooltip="A preset, or the editor's keys.")


def chosen(move: Mapping[str, Any], script: Script) -> paths.Move:
    if move["move"] == KEYFRAMES:
        return script.move
    preset, settings = choose(MOVES, move["move"])
    return preset(**{name: move[name] for name in settings})
