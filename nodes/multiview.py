"""Geometry from several pictures: a second photo of the object, or a film's camera move."""

import logging
from pathlib import Path
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..warphammer.errors import InputError
from ..warphammer.footage import MAX_SURVEYED, SURVEYED, Footage, survey_clip
from ..warphammer.geometry.cache import Cache
from ..warphammer.geometry.cameras import Size
from ..warphammer.geometry.survey import Survey
from ..warphammer.models.vggt import network
from ..warphammer.models.vit import SIDE
from ..warphammer.prior.align import DOUBTFUL, MAX_VIEWS, align
from ..warphammer.prior.crops import Crop
from ..warphammer.prior.fuse import fuse
from ..warphammer.prior.plan import plan
from . import payloads
from .host import folders, runtime
from .sockets import CATEGORY, MASK_TIP, CacheSocket, FootageSocket, MoveSocket, VGGTSocket, choose

LICENCES = "VGGT-1B is for non-commercial use (CC BY-NC 4.0); VGGT-1B-Commercial is gated."


def _files() -> dict[str, Path]:
    return folders.files("geometry_estimation")


def _source_input(pictures: str) -> io.Input:
    tip = f"From Load VGGT; or core's multi-view Depth Anything 3 geometry of {pictures}."
    return io.MultiType.Input("geometry", [VGGTSocket, io.Custom("DA3_GEOMETRY")], tooltip=tip)


def _surveyed(vggt: runtime.Managed[network.VGGT], images: Tensor) -> Survey:
    return vggt.load(network.working_bytes(len(images)))(images, runtime.progress(network.STEPS))


class LoadVGGT(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadVGGT",
            display_name="Load VGGT",
            category=CATEGORY,
            description=f"Loads VGGT. {LICENCES}",
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=list(_files()),
                    tooltip=f"In models/geometry_estimation. {LICENCES}",
                )
            ],
            outputs=[VGGTSocket.Output(display_name="vggt")],
        )

    @classmethod
    def execute(cls, model_name: str) -> io.NodeOutput:
        model = network.load_vggt(choose(_files(), model_name), runtime.half_type())
        return io.NodeOutput(runtime.Managed(model, network.working_bytes(2)))


class VGGTAlign(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerVGGTAlign",
            display_name="VGGT Align",
            category=CATEGORY,
            description="Adds the geometry of other photos of the object, never their colour. For "
            "photos of different sizes, chain one of these nodes for each.",
            search_aliases=["second photo", "auxiliary view"],
            inputs=[
                CacheSocket.Input("cache", tooltip="From Depth Lift, or another VGGT Align."),
                io.Mask.Input("mask", tooltip=MASK_TIP),
                _source_input("the photo and then these pictures"),
                io.Image.Input("images", tooltip=f"Up to {MAX_VIEWS} pictures from other sides."),
                io.Mask.Input(
                    "masks",
                    optional=True,
                    tooltip="White on the object in each. Load Image's mask of a transparent PNG "
                    "will do too.",
                ),
            ],
            outputs=[
                CacheSocket.Output(display_name="cache"),
                io.Image.Output(display_name="plan", tooltip="The clouds and cameras."),
                io.String.Output(display_name="report"),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(
        cls, cache: Cache, mask: Tensor, geometry: Any, images: Tensor, masks: Tensor | None = None
    ) -> io.NodeOutput:
        if len(images) + len(cache.aux) > MAX_VIEWS:
            raise InputError(f"At most {MAX_VIEWS} other views can be aligned.")
        mask = payloads.mask(mask)
        pictures = [(cache.photo.image.cpu(), mask), *payloads.cutouts(images, masks)]
        cache = fuse(cache, mask)
        if isinstance(geometry, dict):
            survey = payloads.survey(geometry, len(pictures))
            crops = [Crop.of(*each, survey.size, whole=True) for each in pictures]
        else:
            crops = [Crop.of(*each, Size(SIDE, SIDE)) for each in pictures]
            survey = _surveyed(geometry, torch.stack([crop.image for crop in crops]))
        result = align(cache, crops, survey)
        picture, report = runtime.result(plan(result)[None]), result.report()
        doubt = any(each.contradicted > DOUBTFUL for each in result.placed)
        logging.log(logging.WARNING if doubt else logging.INFO, report)
        return io.NodeOutput(result.cache, picture, report, ui=runtime.shown(picture, report))


class CamerasFromVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerCamerasFromVideo",
            display_name="Cameras From Video",
            category=CATEGORY,
            description="Finds a clip's camera move and depth, to copy the move onto a photo, to "
            "score a video or to train on it.",
            inputs=[
                io.Image.Input("images", tooltip="One shot, with no cuts."),
                _source_input("these frames"),
                io.Int.Input(
                    "max_frames",
                    default=SURVEYED,
                    min=2,
                    max=MAX_SURVEYED,
                    tooltip="VGGT sees this many, evenly spread; cameras between them are "
                    "interpolated. Each takes about 85 MB of GPU memory.",
                ),
            ],
            outputs=[
                MoveSocket.Output(display_name="move", tooltip="For Fit Cameras or Score Orbit."),
                FootageSocket.Output(display_name="footage", tooltip="For Train Warp LoRA."),
                io.Image.Output(display_name="depth", tooltip="Of the frames seen; near is white."),
            ],
        )

    @classmethod
    def execute(cls, images: Tensor, geometry: Any, max_frames: int) -> io.NodeOutput:
        frames = payloads.colours(images).cpu()
        if isinstance(geometry, dict):
            footage = Footage(frames, payloads.survey(geometry, len(frames)), [*range(len(frames))])
        else:
            footage = survey_clip(frames, lambda some: _surveyed(geometry, some), max_frames)
        inverse = (1 / footage.survey.depth).nan_to_num(0, 0, 0)
        shown = (inverse / inverse.flatten()[:: inverse.numel() // 10**6 + 1].quantile(0.99)).clamp(
            0, 1
        )
        return io.NodeOutput(
            footage.recording(), footage, runtime.result(shown[..., None].expand(-1, -1, -1, 3))
        )
