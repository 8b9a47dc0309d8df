"""Cameras and points, in and out of other programs."""

from comfy_api.latest import io
from torch import Tensor

from ..warphammer.files.cameras import WRITERS, read_cameras, save_cameras
from ..warphammer.files.clouds import save_colmap, save_ply
from ..warphammer.geometry.cache import Cache
from ..warphammer.geometry.cameras import CameraPath
from . import payloads
from .cameras import CAMERAS
from .host import folders, runtime
from .sockets import CacheSocket, CamerasSocket, MoveSocket, choose, name_input


class LoadCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadCameras",
            display_name="Load Cameras",
            category=CAMERAS,
            description="Reads a camera move for Fit Cameras: our or Warp-as-History's .npz, glTF "
            "from Blender, RealEstate10K or CameraCtrl text, transforms.json, or COLMAP text.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=list(folders.camera_files()),
                    tooltip="From input, input/warphammer or output/warphammer. R refreshes.",
                )
            ],
            outputs=[MoveSocket.Output(display_name="move")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> tuple[int, int]:
        return folders.stamp(choose(folders.camera_files(), file))

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(read_cameras(choose(folders.camera_files(), file)))


class SaveCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerSaveCameras",
            display_name="Save Cameras",
            category=CAMERAS,
            description="Saves a camera path to output/warphammer, for another photo or program.",
            inputs=[
                CamerasSocket.Input("cameras", tooltip="Any camera path."),
                io.Combo.Input("format", options=list(WRITERS), tooltip="Who is to read it."),
                name_input("cameras"),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, cameras: CameraPath, format: str, name: str) -> io.NodeOutput:
        path = folders.new_file(name, WRITERS[format][0])
        save_cameras(cameras, path, format)
        return io.NodeOutput(ui=folders.announced(path))


class SavePoints(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerSavePoints",
            display_name="Save Point Cloud",
            category=CAMERAS,
            description="Saves the cache as a coloured PLY, with Y up, to output/warphammer.",
            inputs=[
                CacheSocket.Input("cache", tooltip="From Fuse or Depth Lift."),
                name_input("points"),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, cache: Cache, name: str) -> io.NodeOutput:
        save_ply(cache, path := folders.new_file(name, ".ply"))
        return io.NodeOutput(ui=folders.announced(path))


class SaveColmap(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerSaveColmap",
            display_name="Save COLMAP Dataset",
            category=CAMERAS,
            description="Saves frames, cameras and points as a folder that splat trainers read.",
            search_aliases=["gaussian splatting"],
            inputs=[
                io.Image.Input("images", tooltip="The generated frames."),
                CamerasSocket.Input("cameras", tooltip="The path that they follow."),
                CacheSocket.Input("cache", tooltip="It gives the starting points."),
                name_input("dataset"),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, images: Tensor, cameras: CameraPath, cache: Cache, name: str) -> io.NodeOutput:
        folder = folders.new_file(name, "")
        save_colmap(payloads.colours(images), cameras, cache, folder, runtime.progress(len(images)))
        return io.NodeOutput(ui=folders.announced(folder))
