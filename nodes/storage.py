"""Caches on disk."""

from comfy_api.latest import io

from ..warphammer.files.caches import SUFFIX, load_cache, save_cache
from ..warphammer.geometry.cache import Cache
from .host import folders
from .sockets import CATEGORY, CacheSocket, choose, name_input


class SaveCache(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerSaveCache",
            display_name="Save Cache",
            category=CATEGORY,
            description="Saves the photo with its depth, mask and mesh to output/warphammer, so "
            "new shots need no model.",
            inputs=[
                CacheSocket.Input("cache", tooltip="From Fuse or Depth Lift."),
                name_input("scene"),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, cache: Cache, name: str) -> io.NodeOutput:
        path = folders.new_file(name, SUFFIX)
        save_cache(cache, path)
        return io.NodeOutput(ui=folders.announced(path))


class LoadCache(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadCache",
            display_name="Load Cache",
            category=CATEGORY,
            description="Loads a cache that Save Cache wrote.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=list(folders.caches()),
                    tooltip="From output/warphammer, input/warphammer or input. R refreshes.",
                )
            ],
            outputs=[CacheSocket.Output(display_name="cache")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> tuple[int, int]:
        return folders.stamp(choose(folders.caches(), file))

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(load_cache(choose(folders.caches(), file)))
