"""Photo to cache."""

from typing import Any, get_args

from comfy_api.latest import io
from torch import Tensor

from ..warphammer.geometry.cache import Cache
from ..warphammer.geometry.cameras import Size, horizontal_fov, intrinsics_from_fov
from ..warphammer.geometry.depth import DEFAULT_RANGE, DepthKind, single_channel, to_distance
from ..warphammer.geometry.lift import lift, lift_estimate
from ..warphammer.models.depth import HUB_MODELS, MODEL_TYPES, WORKING_BYTES, DepthModel
from ..warphammer.rollout import Lifter
from . import payloads, sockets
from .host import depth as core_depth
from .host import folders, runtime
from .sockets import CATEGORY, CacheSocket, DepthModelSocket


class LoadDepthModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadDepthModel",
            display_name="Load Depth Model (WarpHammer)",
            category=CATEGORY,
            description="A transformers depth model for Depth Lift.",
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=list(folders.models(HUB_MODELS, MODEL_TYPES)),
                    tooltip="Hub models download on first use (ZoeDepth: 1.4 GB). Model folders "
                    "under models/ are listed too.",
                )
            ],
            outputs=[DepthModelSocket.Output(display_name="depth_model")],
        )

    @classmethod
    def execute(cls, model_name: str) -> io.NodeOutput:
        source = sockets.choose(folders.models(HUB_MODELS, MODEL_TYPES), model_name)
        return io.NodeOutput(runtime.Managed(DepthModel(source), WORKING_BYTES))


class DepthLift(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        sources = [DepthModelSocket, io.Custom("MOGE_GEOMETRY"), io.Custom("DA3_GEOMETRY")]
        return io.Schema(
            node_id="WarpHammerDepthLift",
            display_name="Depth Lift",
            category=CATEGORY,
            description="Lifts one photo to 3D. The result, a cache, can be seen from any camera.",
            search_aliases=["point cloud", "unproject", "photo to 3d"],
            inputs=[
                io.Image.Input("image", tooltip="One photo."),
                io.MultiType.Input(
                    "depth",
                    [*sources, io.Image, io.Mask],
                    tooltip="A depth model, MoGe or Depth Anything 3 geometry, or a depth map.",
                ),
                io.Float.Input(
                    "fov",
                    default=0,
                    min=0,
                    max=170,
                    step=0.5,
                    tooltip="Horizontal field of view in degrees. 0 takes the depth source's, or "
                    "else 55 across the longer side.",
                ),
                io.Combo.Input(
                    "depth_kind",
                    options=list(get_args(DepthKind)),
                    tooltip="For a depth map. inverse: near is white, as from Depth Anything or "
                    "MiDaS. relative: near is white, evenly in distance. metric: the values are "
                    "distances.",
                ),
                io.Float.Input(
                    "depth_range",
                    default=DEFAULT_RANGE,
                    min=1.1,
                    max=1000,
                    step=0.1,
                    tooltip="For an inverse or relative map: how many times farther its black is "
                    "than its white. Lower it if the scene looks too deep.",
                ),
                io.Mask.Input(
                    "sky",
                    optional=True,
                    tooltip="White on the sky. It replaces the built-in guess.",
                ),
            ],
            outputs=[CacheSocket.Output(display_name="cache")],
        )

    @classmethod
    def execute(
        cls,
        image: Tensor,
        depth: Any,
        fov: float,
        depth_kind: DepthKind,
        depth_range: float,
        sky: Tensor | None = None,
    ) -> io.NodeOutput:
        photo, own_fov = payloads.photo(image), None
        if isinstance(depth, Tensor):
            values = (
                single_channel(payloads.single(depth, "depth map"))
                if depth.ndim == 4
                else payloads.mask(depth, "depth map")
            )
            distance, knows_sky = (
                to_distance(values, depth_kind, depth_range),
                depth_kind == "metric",
            )
        else:
            distance, own_fov, knows_sky = _estimate(depth, photo)
        intrinsics = intrinsics_from_fov(Size.of(photo), fov or own_fov)
        sky = None if sky is None else payloads.mask(sky, "sky mask")
        return io.NodeOutput(
            (lift if knows_sky else lift_estimate)(photo, distance, intrinsics, sky)
        )


def _estimate(source: Any, photo: Tensor) -> tuple[Tensor, float | None, bool]:
    """Of core's geometry or our model: the depth, any field of view, and whether it marks sky."""
    if isinstance(source, dict):
        return *payloads.geometry(source), "mask" in source or "sky" in source
    estimate = source.load()(photo)
    return estimate.depth, estimate.fov, False


def depth_model_input() -> io.Input:
    """For the samplers of long videos."""
    return io.MultiType.Input(
        "depth_model",
        [DepthModelSocket, io.Custom("MOGE_MODEL"), io.Custom("DA3_MODEL")],
        optional=True,
        tooltip="Adds what each chunk invented to the warp, so a long move does not run out of it "
        "and a revisited place looks the same. Ours, or core's MoGe or Depth Anything 3.",
    )


def lifter(model: Any) -> Lifter | None:
    def lift_frame(frame: Tensor, intrinsics: Tensor) -> Cache:
        source, fov = model, horizontal_fov(intrinsics, Size.of(frame))
        if not isinstance(model, runtime.Managed):
            source = core_depth.geometry(model, frame[None] / 255, fov)
        distance, _, knows_sky = _estimate(source, frame)
        return (lift if knows_sky else lift_estimate)(frame, distance, intrinsics)

    return None if model is None else lift_frame
