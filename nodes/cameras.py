"""Camera paths: making them, fitting others' to the scene, and editing them."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..warphammer.backbones import FORMATS
from ..warphammer.geometry import cameras, editing, paths
from ..warphammer.geometry.cache import Cache
from ..warphammer.geometry.keyframes import Script
from ..warphammer.geometry.recording import Recording
from ..warphammer.geometry.subject import find_subject, picked_point
from ..warphammer.limits import MAX_FRAMES
from . import editor, moves, payloads
from .sockets import CATEGORY, CacheSocket, CamerasSocket, MoveSocket

CAMERAS = f"{CATEGORY}/cameras"


def _clip_inputs(frames_tip: str) -> list[io.Input]:
    return [
        CacheSocket.Input("cache", tooltip="From Fuse, so that moves centre on the object."),
        io.Combo.Input(
            "video_model",
            options=list(FORMATS),
            tooltip="Sets the size, length and frame rate. A draft has the photo's shape.",
        ),
        io.Int.Input("frames", default=0, min=0, max=MAX_FRAMES, tooltip=frames_tip),
    ]


def _easing_input() -> io.Input:
    return io.Combo.Input("easing", options=list(paths.EASINGS), tooltip="How it starts and stops.")


def _outputs() -> list[io.Output]:
    numbers = (io.Int.Output(display_name=name) for name in ("width", "height", "length"))
    return [
        CamerasSocket.Output(display_name="cameras"),
        *numbers,
        io.Float.Output(display_name="fps"),
    ]


def _result(path: cameras.CameraPath, ui: dict[str, Any] | None = None) -> io.NodeOutput:
    return io.NodeOutput(path, *path.size, len(path), float(path.fps), ui=ui)


class CameraPath(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerCameraPath",
            display_name="Camera Path",
            category=CAMERAS,
            description="A camera move that starts at the photo, fitted to the scene and level "
            "with its ground. After one run, its editor shows the warp live.",
            search_aliases=["orbit", "dolly", "camera move", "trajectory", "keyframes"],
            inputs=[
                *_clip_inputs("0 is the video model's own."),
                _easing_input(),
                io.String.Input("path", default="", tooltip="The editor's keyframes and pivot."),
                moves.move_input(),
            ],
            outputs=_outputs(),
            is_output_node=True,  # so that its editor can run the graph as far as here
        )

    @classmethod
    def execute(
        cls,
        cache: Cache,
        video_model: str,
        frames: int,
        easing: str,
        path: str,
        move: dict[str, Any],
    ) -> io.NodeOutput:
        clip, script, found = FORMATS[video_model], Script.parse(path), find_subject(cache)
        subject = replace(found, pivot=picked_point(cache, script.pivot)) if script.pivot else found
        size, chosen = clip.size_for(cache.photo.size), moves.chosen(move, script)
        made = paths.camera_path(
            cache, chosen, frames or clip.frames, size, clip.fps, easing, subject
        )
        picked = {"picked": {"place": script.pivot, "pivot": subject.pivot.tolist()}}
        return _result(made, {"warphammer_scene": [editor.scene(cache, found) | picked]})


class FitCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerFitCameras",
            display_name="Fit Cameras",
            category=CAMERAS,
            description="Puts a camera move from a file, a film or a 3D viewer onto the photo: it "
            "starts at the photo's camera and is scaled to the scene.",
            inputs=[
                io.MultiType.Input(
                    "move",
                    [MoveSocket, io.Custom("LOAD3D_CAMERA")],
                    tooltip="From Load Cameras or Cameras From Video; or core's 3D camera, which "
                    "the move then ends at.",
                ),
                *_clip_inputs("0 is the video model's own, or for a draft the move's."),
                io.Float.Input(
                    "scale",
                    default=1,
                    min=0,
                    max=1000,
                    step=0.05,
                    tooltip="Multiplies how far the camera travels.",
                ),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def execute(
        cls, move: Any, cache: Cache, video_model: str, frames: int, scale: float
    ) -> io.NodeOutput:
        clip = FORMATS[video_model]
        source = move if isinstance(move, Recording) else payloads.recording(move)
        own = clip.size is None and len(source.poses) > 2
        length, fps = (len(source.poses), source.fps) if own else (clip.frames, clip.fps)
        size = clip.size_for(cache.photo.size)
        return _result(source.fitted(cache, size, frames or length, fps, scale))


class ChainCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerChainCameras",
            display_name="Chain Cameras",
            category=CAMERAS,
            description="One move and then another, which goes on from where the first ends.",
            inputs=[
                CamerasSocket.Input("first", tooltip="It sets the size and the frame rate."),
                CamerasSocket.Input("second", tooltip="The first, reversed, goes there and back."),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def execute(cls, first: cameras.CameraPath, second: cameras.CameraPath) -> io.NodeOutput:
        return _result(editing.chained(first, second))


class ReverseCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerReverseCameras",
            display_name="Reverse Cameras",
            category=CAMERAS,
            description="The opposite move, still starting at the photo.",
            inputs=[CamerasSocket.Input("cameras", tooltip="Any camera path.")],
            outputs=_outputs(),
        )

    @classmethod
    def execute(cls, cameras: cameras.CameraPath) -> io.NodeOutput:
        return _result(editing.backwards(cameras))


class RetimeCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerRetimeCameras",
            display_name="Retime Cameras",
            category=CAMERAS,
            description="The same move in another number of frames.",
            inputs=[
                CamerasSocket.Input("cameras", tooltip="Any camera path."),
                io.Int.Input(
                    "frames", default=81, min=1, max=MAX_FRAMES, tooltip="The new length."
                ),
                _easing_input(),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def execute(cls, cameras: cameras.CameraPath, frames: int, easing: str) -> io.NodeOutput:
        return _result(editing.retimed(cameras, frames, easing))
