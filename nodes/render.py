"""Cache to warp, and warp to pictures."""

from dataclasses import replace
from fractions import Fraction
from typing import get_args

from comfy_api.latest import InputImpl, Types, io

from ..warphammer.geometry.cache import Cache
from ..warphammer.geometry.cameras import CameraPath, Size
from ..warphammer.render.compose import Buffer, compose, render_and_compose
from ..warphammer.render.draft import draft_video
from ..warphammer.render.encoding import DepthRange, Encoding, Layout, Style
from ..warphammer.render.triangles import RasteriserName
from ..warphammer.render.warp import WORKING_BYTES, Warp
from .host import runtime
from .sockets import CATEGORY, CacheSocket, CamerasSocket, WarpSocket

SIDE_TIP = "0 follows Camera Path. Another shape crops the picture; it is never stretched."


def _warp_outputs(mask_tip: str) -> list[io.Output]:
    return [
        WarpSocket.Output(display_name="warp"),
        io.Image.Output(display_name="images", tooltip="Holes are black."),
        io.Mask.Output(display_name="mask", tooltip=mask_tip),
    ]


class RenderWarp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerRenderWarp",
            display_name="Render Warp",
            category=CATEGORY,
            description="Shows the cache from every camera of the path. The first frame is the "
            "photo; holes are what a video model must invent.",
            search_aliases=["reproject", "novel view"],
            inputs=[
                CacheSocket.Input("cache", tooltip="From Fuse or Depth Lift."),
                CamerasSocket.Input("cameras", tooltip="From Camera Path."),
                io.Int.Input("width", default=0, min=0, max=16384, step=2, tooltip=SIDE_TIP),
                io.Int.Input("height", default=0, min=0, max=16384, step=2, tooltip=SIDE_TIP),
                io.Combo.Input(
                    "rasteriser",
                    options=list(get_args(RasteriserName)),
                    advanced=True,
                    tooltip="Draws the mesh. nvdiffrast must be installed separately, and its "
                    "licence is non-commercial.",
                ),
            ],
            outputs=_warp_outputs("1 where the warp covers the frame, 0 in holes."),
        )

    @classmethod
    def execute(
        cls, cache: Cache, cameras: CameraPath, width: int, height: int, rasteriser: RasteriserName
    ) -> io.NodeOutput:
        if width and height:
            cameras = cameras.framed(Size(width, height))
        elif width or height:
            cameras = cameras.framed(
                cameras.size.scaled(cameras.size.cover(Size(width, height)), 2)
            )
        device, advance = runtime.device(WORKING_BYTES), runtime.progress(len(cameras))
        warp, *pictures = render_and_compose(cache, cameras, device, rasteriser, advance)
        return io.NodeOutput(warp, *map(runtime.result, pictures))


class NeutralizeAux(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerNeutralizeAux",
            display_name="Neutralize Aux",
            category=CATEGORY,
            description="Takes the colour out of the object's added geometry, so that it guides "
            "shape only (WarpHammer, eqs. 6-9).",
            search_aliases=["neutralise", "depth encoding"],
            inputs=[
                WarpSocket.Input("warp", tooltip="From Render Warp."),
                io.Combo.Input(
                    "apply_to",
                    options=["both", "prior", "aux"],
                    tooltip="The mesh, the auxiliary points, or both. The other stays as it is.",
                ),
                io.Combo.Input(
                    "encoding",
                    options=list(get_args(Style)),
                    tooltip="depth: the paper's; depth as the picture and luminance as the mask. "
                    "grey: luminance as both. colour: as rendered, with mask 1.",
                ),
                io.Combo.Input(
                    "layout",
                    options=list(get_args(Layout)),
                    default="paper",
                    tooltip="paper: auxiliary points go to the second buffer. split: the mesh does "
                    "too. fused: all in the first.",
                ),
                io.Float.Input(
                    "mask_floor",
                    default=0,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="The mask of a black surface. 0 is the paper's; 0.25 suits dark ones.",
                ),
                io.Combo.Input(
                    "depth_range",
                    options=list(get_args(DepthRange)),
                    tooltip="frame: stretched anew in every frame, as in the paper. clip: one "
                    "range about the object's centre, which does not flicker.",
                ),
                io.Combo.Input(
                    "buffer",
                    options=list(get_args(Buffer)),
                    tooltip="Which buffer the images and mask show. The warp carries both.",
                ),
            ],
            outputs=_warp_outputs("Soft on neutralised surfaces, 0 in holes."),
        )

    @classmethod
    def execute(
        cls,
        warp: Warp,
        apply_to: str,
        encoding: Style,
        layout: Layout,
        mask_floor: float,
        depth_range: DepthRange,
        buffer: Buffer,
    ) -> io.NodeOutput:
        before = warp.encoding or Encoding()
        prior = before.prior if apply_to == "aux" else encoding
        aux = before.aux if apply_to == "prior" else encoding
        warp = replace(warp, encoding=Encoding(prior, aux, layout, mask_floor, depth_range))
        pictures = compose(warp, buffer=buffer, on_frames=runtime.progress(len(warp)))
        return io.NodeOutput(warp, *map(runtime.result, pictures))


class DraftVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerDraftVideo",
            display_name="Draft Video",
            category=CATEGORY,
            description="A draft of the shot in seconds: the warp with its holes blurred over. It "
            "shows the framing and the move, and invents no detail.",
            search_aliases=["preview", "fill holes"],
            inputs=[WarpSocket.Input("warp", tooltip="From Render Warp.")],
            outputs=[io.Video.Output(display_name="video"), io.Image.Output(display_name="images")],
        )

    @classmethod
    def execute(cls, warp: Warp) -> io.NodeOutput:
        images = draft_video(warp, runtime.device(WORKING_BYTES), runtime.progress(len(warp)))
        rate = Fraction(warp.path.fps).limit_denominator(1001)
        video = InputImpl.VideoFromComponents(Types.VideoComponents(images=images, frame_rate=rate))
        return io.NodeOutput(video, runtime.result(images))
