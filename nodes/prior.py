"""Finding the object, completing it, and joining it to the cache."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..warphammer.errors import InputError
from ..warphammer.geometry.cache import Cache
from ..warphammer.models.sam import HUB_MODELS, MODEL_TYPES, WORKING_BYTES, Sam
from ..warphammer.prior.fuse import fuse
from ..warphammer.prior.inflate import inflate
from ..warphammer.prior.segment import STEPS, segment
from . import editor, payloads, sockets
from .host import folders, runtime
from .sockets import CATEGORY, MASK_TIP, CacheSocket, SamSocket


class LoadSAM(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadSAM",
            display_name="Load SAM 2.1 (WarpHammer)",
            category=CATEGORY,
            description="SAM 2.1 for Object Segment.",
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=list(folders.models(HUB_MODELS, MODEL_TYPES)),
                    tooltip="Hub models download on first use (tiny: 160 MB). Model folders under "
                    "models/ are listed too.",
                )
            ],
            outputs=[SamSocket.Output(display_name="sam")],
        )

    @classmethod
    def execute(cls, model_name: str) -> io.NodeOutput:
        source = sockets.choose(folders.models(HUB_MODELS, MODEL_TYPES), model_name)
        return io.NodeOutput(runtime.Managed(Sam(source), WORKING_BYTES))


class ObjectSegment(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerObjectSegment",
            display_name="Object Segment",
            category=CATEGORY,
            description="Masks the photo's dominant object, or the one at your points or box.",
            search_aliases=["sam", "subject mask"],
            inputs=[
                io.Image.Input("image", tooltip="One photo."),
                SamSocket.Input("sam", tooltip="From Load SAM 2.1."),
                io.String.Input(
                    "points",
                    default="",
                    tooltip='Pixels on the object, as [{"x": 320, "y": 200}]. Leave it empty to '
                    "find the dominant object.",
                ),
                io.String.Input(
                    "background_points",
                    default="",
                    tooltip="Pixels to leave out, in the same form.",
                ),
                io.String.Input(
                    "corners",
                    default="",
                    tooltip="Two corners of a box about the object, in the same form.",
                ),
                io.BoundingBox.Input(
                    "box", optional=True, force_input=True, tooltip="A box about the object."
                ),
            ],
            outputs=[io.Mask.Output(display_name="mask")],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(
        cls,
        image: Tensor,
        sam: runtime.Managed[Sam],
        points: str,
        background_points: str,
        corners: str,
        box: Any = None,
    ) -> io.NodeOutput:
        photo = payloads.photo(image)
        drawn = [{"x": x, "y": y, "width": 0, "height": 0} for x, y in payloads.points(corners)]
        bounds = payloads.box(box or drawn)
        prompts = payloads.points(points), payloads.points(background_points), bounds
        mask = segment(sam.load(), photo, *prompts, on_step=runtime.progress(STEPS))
        if not mask.any():
            raise InputError("No object stands out in this photo. Give a point on it, or a box.")
        return io.NodeOutput(
            runtime.result(mask[None].float()),
            ui={"warphammer_selection": [editor.selection(photo, mask.cpu())]},
        )


class InflateObject(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerInflateObject",
            display_name="Inflate Object",
            category=CATEGORY,
            description="Closes the masked object into a coloured mesh by guessing its back. "
            "It needs no model.",
            search_aliases=["object prior", "mask to mesh"],
            inputs=[
                CacheSocket.Input("cache", tooltip="From Depth Lift."),
                io.Mask.Input("mask", tooltip=MASK_TIP),
                io.Float.Input(
                    "thickness",
                    default=1,
                    min=0.05,
                    max=5,
                    step=0.05,
                    tooltip="Scales the guessed depth from front to back. Raise it for a car or an "
                    "animal seen head-on; lower it for a sign.",
                ),
            ],
            outputs=[io.Mesh.Output(display_name="mesh")],
        )

    @classmethod
    def execute(cls, cache: Cache, mask: Tensor, thickness: float) -> io.NodeOutput:
        return io.NodeOutput(payloads.mesh_to(inflate(cache, payloads.mask(mask), thickness)))


class Fuse(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerFuse",
            display_name="Fuse",
            category=CATEGORY,
            description="Joins the object's mesh to the cache, so the object has a back and hides "
            "what is behind it. With a mask alone it only marks the object, to orbit about.",
            inputs=[
                CacheSocket.Input("cache", tooltip="From Depth Lift."),
                io.Mask.Input("mask", optional=True, tooltip=MASK_TIP),
                io.Mesh.Input(
                    "mesh",
                    optional=True,
                    tooltip="Already posed in this scene, with vertex colours or a texture.",
                ),
            ],
            outputs=[CacheSocket.Output(display_name="cache")],
        )

    @classmethod
    def execute(cls, cache: Cache, mask: Tensor | None = None, mesh: Any = None) -> io.NodeOutput:
        mask = None if mask is None else payloads.mask(mask)
        return io.NodeOutput(fuse(cache, mask, None if mesh is None else payloads.mesh_from(mesh)))
