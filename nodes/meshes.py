"""Object priors from 3D models."""

import logging
from dataclasses import dataclass, fields
from typing import Any

from comfy_api.latest import io
from torch import Tensor, nn

from ..warphammer.geometry.cache import Cache
from ..warphammer.models.sam3d import pipeline
from ..warphammer.models.sam3d.weights import PHASES, Sam3D, load_sam3d
from ..warphammer.prior import fit
from ..warphammer.prior.reconstruct import reconstruct, total_steps
from . import payloads
from .host import folders, runtime
from .sockets import CATEGORY, MASK_TIP, CacheSocket, Sam3DSocket, choose, seed_input

CACHE_TIP = "From Depth Lift, or from VGGT Align to use a second photo."
FILES = ("FILE_3D", "FILE_3D_GLB", "FILE_3D_GLTF", "FILE_3D_OBJ", "FILE_3D_PLY", "FILE_3D_STL")
NUDGES = {  # least, greatest, tooltip
    "turn": (-180, 180, "Degrees about the vertical, after the fit."),
    "tilt": (-180, 180, "Degrees about the level axis across the picture."),
    "roll": (-180, 180, "Degrees about the level axis into the picture."),
    "scale": (0.5, 2, "Multiplies the fitted size."),
    "right": (-1, 1, "A shift, as a share of the object's size."),
    "up": (-1, 1, "A shift, as a share of the object's size."),
    "forward": (-1, 1, "A shift away from the camera, as a share of the object's size."),
}


@dataclass(frozen=True, eq=False)
class Sam3DModel:
    model: Sam3D
    phases: dict[nn.Module, runtime.Managed[nn.Module]]

    def get_models(self) -> list[Any]:
        return [phase.patcher for phase in self.phases.values()]


class LoadSAM3D(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadSAM3D",
            display_name="Load SAM3D",
            category=CATEGORY,
            description="Loads SAM 3D Objects (Meta's SAM License). Nothing has to be compiled.",
            inputs=[
                io.Combo.Input(
                    "folder",
                    options=list(folders.sam3d()),
                    tooltip="A folder under models/, such as sam3dobjects, with ss_generator, "
                    "ss_decoder, slat_generator and slat_decoder_mesh, as .ckpt or .safetensors.",
                )
            ],
            outputs=[Sam3DSocket.Output(display_name="sam3d")],
        )

    @classmethod
    def execute(cls, folder: str) -> io.NodeOutput:
        source, advance = choose(folders.sam3d(), folder), runtime.progress(len(PHASES))
        model = load_sam3d(source, runtime.half_type(bfloat=False), advance)
        phases = {
            each: runtime.Managed(each, pipeline.WORKING_BYTES) for each in vars(model).values()
        }
        return io.NodeOutput(Sam3DModel(model, phases))


class SAM3DReconstruct(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerSAM3DReconstruct",
            display_name="SAM3D Reconstruct",
            category=CATEGORY,
            description="Completes the masked object as a coloured mesh, posed in the scene: the "
            "paper's object prior.",
            search_aliases=["image to 3d", "object prior"],
            inputs=[
                Sam3DSocket.Input("sam3d", tooltip="From Load SAM3D."),
                CacheSocket.Input("cache", tooltip=CACHE_TIP),
                io.Mask.Input("mask", tooltip=MASK_TIP),
                seed_input(),
                io.Int.Input(
                    "steps",
                    default=pipeline.STEPS,
                    min=1,
                    max=100,
                    tooltip="In each of the two stages.",
                ),
            ],
            outputs=[io.Mesh.Output(display_name="mesh")],
        )

    @classmethod
    def execute(
        cls, sam3d: Sam3DModel, cache: Cache, mask: Tensor, seed: int, steps: int
    ) -> io.NodeOutput:
        advance = runtime.progress(total_steps(cache, steps))
        phases = pipeline.Pipeline(sam3d.model, lambda phase: sam3d.phases[phase].load(), advance)
        return io.NodeOutput(
            payloads.mesh_to(reconstruct(cache, payloads.mask(mask), phases, seed, steps))
        )


class FitMesh(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        nudges = [
            io.Float.Input(
                name,
                default=field.default,
                min=low,
                max=high,
                step=0.5 if high > 2 else 0.01,
                advanced=True,
                tooltip=tip,
            )
            for field, (name, (low, high, tip)) in zip(
                fields(fit.Nudge), NUDGES.items(), strict=True
            )
        ]
        return io.Schema(
            node_id="WarpHammerFitMesh",
            display_name="Fit Mesh",
            category=CATEGORY,
            description="Finds the rotation, size and place at which a mesh from anywhere matches "
            "the object in the photo, so any image-to-3D model can be the prior.",
            search_aliases=["pose mesh", "align mesh", "object prior"],
            inputs=[
                CacheSocket.Input("cache", tooltip=CACHE_TIP),
                io.Mask.Input("mask", tooltip=MASK_TIP),
                io.MultiType.Input(
                    "mesh",
                    [io.Mesh, *map(io.Custom, FILES)],
                    tooltip="A MESH or 3D file in any pose. A bare one gets the photo's colours.",
                ),
                *nudges,
            ],
            outputs=[
                io.Mesh.Output(display_name="mesh"),
                io.Image.Output(display_name="overlay", tooltip="Green is the mask's outline."),
                io.Float.Output(display_name="score", tooltip="Below 0.62 the fit is doubtful."),
                io.String.Output(display_name="report"),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, cache: Cache, mask: Tensor, mesh: Any, **nudges: float) -> io.NodeOutput:
        mesh, mask = payloads.mesh_from(mesh), payloads.mask(mask)
        found = fit.fit_mesh(cache, mask, mesh, fit.Nudge(**nudges), runtime.progress(fit.STEPS))
        posed, report = fit.posed(cache, mask, mesh, found), fit.report(found)
        logging.log(logging.INFO if found.score >= fit.GOOD_SCORE else logging.WARNING, report)
        overlay = runtime.result(fit.overlay(cache, mask, posed)[None])
        return io.NodeOutput(
            payloads.mesh_to(posed),
            overlay,
            float(found.score),
            report,
            ui=runtime.shown(overlay, report),
        )
