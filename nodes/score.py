"""Measuring a generated video."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..warphammer.geometry.recording import Recording
from ..warphammer.metrics.score import WORKING_BYTES, Evidence, Scorer
from ..warphammer.models.dino import HUB_MODELS, MODEL_TYPES, Dino
from ..warphammer.render.compose import flatten
from ..warphammer.render.warp import Warp
from . import payloads
from .host import folders, runtime
from .sockets import CATEGORY, CamerasSocket, DinoSocket, MoveSocket, SamSocket, WarpSocket, choose


class LoadDINO(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadDINO",
            display_name="Load DINOv2 (WarpHammer)",
            category=CATEGORY,
            description="DINOv2 for Score Orbit.",
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=list(folders.models(HUB_MODELS, MODEL_TYPES)),
                    tooltip="Hub models download on first use (small: 90 MB). Model folders under "
                    "models/ are listed too.",
                )
            ],
            outputs=[DinoSocket.Output(display_name="dino")],
        )

    @classmethod
    def execute(cls, model_name: str) -> io.NodeOutput:
        source = choose(folders.models(HUB_MODELS, MODEL_TYPES), model_name)
        return io.NodeOutput(runtime.Managed(Dino(source), WORKING_BYTES))


class ScoreOrbit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerScoreOrbit",
            display_name="Score Orbit",
            category=CATEGORY,
            description="Measures whether a video followed the camera path, to pick a good seed. "
            "With true frames it gives the paper's OrbErr.",
            search_aliases=["orberr", "psnr", "ssim"],
            inputs=[
                io.Image.Input("images", tooltip="The generated frames."),
                io.MultiType.Input(
                    "requested",
                    [WarpSocket, CamerasSocket],
                    tooltip="The warp that guided them, or only its cameras.",
                ),
                MoveSocket.Input(
                    "move", optional=True, tooltip="Cameras From Video of the generated frames."
                ),
                io.Image.Input("true_images", optional=True, tooltip="The real view, for each."),
                io.Mask.Input(
                    "true_masks",
                    optional=True,
                    tooltip="White on the object in every true frame, or in the first alone.",
                ),
                SamSocket.Input("sam", optional=True, tooltip="Follows the object."),
                DinoSocket.Input("dino", optional=True, tooltip="With sam, for E_disp and OrbErr."),
            ],
            outputs=[io.Image.Output(display_name="plot"), io.String.Output(display_name="report")],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        images: Tensor,
        requested: Any,
        move: Recording | None = None,
        true_images: Tensor | None = None,
        true_masks: Tensor | None = None,
        sam: Any = None,
        dino: Any = None,
    ) -> io.NodeOutput:
        flat = flatten(requested) if isinstance(requested, Warp) else None
        given = Evidence(
            payloads.colours(images),
            (requested if flat is None else requested.path).poses,
            move.poses if move else None,
            (flat.colour, flat.depth > 0) if flat else None,
            None if true_images is None else payloads.colours(true_images),
            None if true_masks is None else true_masks.reshape(-1, *true_masks.shape[-2:]),
        )
        device = runtime.device(WORKING_BYTES)
        sam, dino = (None, None) if true_images is None else runtime.together(sam, dino)
        scores = Scorer(device, sam, dino, on_frames=runtime.progress(len(images)))(given)
        plot, report = runtime.result(scores.plot()[None]), scores.report()
        return io.NodeOutput(plot, report, ui=runtime.shown(plot, report))
