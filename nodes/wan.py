"""The warp, for core's Wan nodes."""

from comfy_api.latest import io

from ..warphammer.backbones import check_fit
from ..warphammer.render.wan import for_uni3c, for_vace
from ..warphammer.render.warp import Warp
from .host import runtime
from .sockets import CATEGORY, WarpSocket


class WarpToWan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerWarpToWan",
            display_name="Warp to Wan",
            category=CATEGORY,
            description="The warp as core's WanVaceToVideo or Uni3C ControlNet reads it. With "
            "VACE 1.3B this suits cards of 8 to 12 GB.",
            search_aliases=["vace", "uni3c"],
            inputs=[
                WarpSocket.Input("warp", tooltip="From Render Warp or Neutralize Aux."),
                io.Combo.Input(
                    "target",
                    options=["VACE", "Uni3C"],
                    tooltip="VACE gets the object's unseen side as depth, and Uni3C in colour.",
                ),
                io.Int.Input(
                    "grow",
                    default=3,
                    min=0,
                    max=64,
                    tooltip="Pixels added about each hole for VACE, which fills tight ones badly.",
                ),
            ],
            outputs=[
                io.Image.Output(display_name="video", tooltip="control_video or render_video."),
                io.Mask.Output(display_name="masks", tooltip="control_masks: 1 is generated."),
                io.Image.Output(display_name="photo", tooltip="reference_image or start_image."),
                io.Int.Output(display_name="width"),
                io.Int.Output(display_name="height"),
                io.Int.Output(display_name="length"),
            ],
        )

    @classmethod
    def execute(cls, warp: Warp, target: str, grow: int) -> io.NodeOutput:
        check_fit(warp.path, "Wan", 16, 4)
        advance = runtime.progress(len(warp))
        pictures = for_vace(warp, grow, advance) if target == "VACE" else for_uni3c(warp, advance)
        video, masks = map(runtime.result, pictures)
        return io.NodeOutput(video, masks, video[:1].clone(), *warp.path.size, len(warp))
