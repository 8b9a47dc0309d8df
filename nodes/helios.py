"""Helios with Warp-as-History."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..warphammer.backbones import FORMATS
from ..warphammer.errors import InputError
from ..warphammer.geometry.cameras import Size
from ..warphammer.limits import MAX_FRAMES
from ..warphammer.models.helios.history import FRAMES, Given, PseudoHistory, Rendered, fitting_size
from ..warphammer.models.helios.network import TEXT_ROWS
from ..warphammer.models.helios.sampler import Prompt, Recipe, Sampler, prompt_texts
from ..warphammer.render.warp import WORKING_BYTES, Warp
from ..warphammer.tensors import cover
from . import lift, payloads, sockets
from .helios_models import HeliosModel
from .host import networks, runtime, wan
from .sockets import CATEGORY, HeliosSocket, HistorySocket, WarpSocket

TRIGGERED = "warphammer_triggered"  # the second encoding's key in a CONDITIONING


class HeliosPrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerHeliosPrompt",
            display_name="Helios Prompt",
            category=CATEGORY,
            description="Encodes the prompt with and without the camera LoRA's trigger word, so "
            "you never type it.",
            inputs=[
                io.Clip.Input("clip", tooltip="UMT5-XXL, loaded as type wan."),
                io.String.Input(
                    "text",
                    multiline=True,
                    dynamic_prompts=True,
                    tooltip="Describe the scene and what happens in it, not the camera.",
                ),
            ],
            outputs=[io.Conditioning.Output(display_name="prompt")],
        )

    @classmethod
    def execute(cls, clip: Any, text: str) -> io.NodeOutput:
        plain, triggered = (wan.encode_text(clip, each)[0] for each in prompt_texts(text))
        return io.NodeOutput([[plain[0], {**plain[1], TRIGGERED: triggered[0]}]])


class PseudoHistoryPack(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerPseudoHistoryPack",
            display_name="Pseudo-History Pack",
            category=CATEGORY,
            description="Packs a warp where Helios expects its own past (Warp-as-History). The "
            "preview is red where tokens are dropped.",
            search_aliases=["warp as history"],
            inputs=[
                io.MultiType.Input(
                    "warp",
                    [WarpSocket, io.Image],
                    tooltip="From Render Warp; or any pack's frames, the photo first, with a mask.",
                ),
                io.Mask.Input(
                    "mask", optional=True, tooltip="For frames: white where they are visible."
                ),
                io.Boolean.Input(
                    "efficient",
                    default=False,
                    tooltip="Packs an eighth of the tokens. It needs the authors' efficient LoRA.",
                ),
                io.Float.Input(
                    "threshold",
                    default=PseudoHistory.threshold,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="The share of a token that must be visible for it to be kept.",
                ),
                io.Boolean.Input(
                    "align",
                    default=True,
                    advanced=True,
                    tooltip="Gives the warp the target frames' positions. Off is NoAlign.",
                ),
                io.Boolean.Input(
                    "drop",
                    default=True,
                    advanced=True,
                    tooltip="Drops invisible tokens. Off is NoVisDrop.",
                ),
            ],
            outputs=[
                HistorySocket.Output(display_name="history"),
                io.Image.Output(display_name="preview", tooltip="One picture for each latent."),
            ],
        )

    @classmethod
    def execute(
        cls,
        warp: Warp | Tensor,
        efficient: bool,
        threshold: float,
        align: bool,
        drop: bool,
        mask: Tensor | None = None,
    ) -> io.NodeOutput:
        source: Rendered | Given
        if isinstance(warp, Tensor) and mask is not None:
            source = Given(payloads.colours(warp), mask.reshape(-1, *mask.shape[-2:]))
        elif not isinstance(warp, Tensor) and mask is None:
            source = Rendered.of(warp)
        else:
            raise InputError("Connect a mask with frames, and none with a warp, which has its own.")
        history = PseudoHistory(source, align, drop, efficient, threshold)
        advance, previews = runtime.progress(len(source)), []
        for preview in history.previews(runtime.device(WORKING_BYTES)):
            previews.append(preview)
            advance(FRAMES)
        return io.NodeOutput(history, runtime.result(torch.cat(previews)))


class HeliosSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerHeliosSampler",
            display_name="Helios Sampler",
            category=CATEGORY,
            description="Makes a video of any length that follows the warp, 33 frames at a time. "
            "With an image and no history, it is plain image-to-video.",
            inputs=[
                HeliosSocket.Input("helios", tooltip="From Load Helios or LoRA Loader."),
                io.Conditioning.Input("prompt", tooltip="From Helios Prompt."),
                io.Vae.Input("vae", tooltip="Wan 2.1's."),
                sockets.seed_input(),
                io.Int.Input(
                    "frames",
                    default=0,
                    min=0,
                    max=MAX_FRAMES,
                    tooltip="0 is the warp's length, or 33 without one.",
                ),
                io.Int.Input(
                    "steps",
                    default=Recipe.steps,
                    min=1,
                    max=20,
                    advanced=True,
                    tooltip="In each of the three stages.",
                ),
                io.Boolean.Input(
                    "double_first",
                    default=Recipe.double_first,
                    advanced=True,
                    tooltip="Twice the steps in the first 33 frames, as the authors' code does.",
                ),
                HistorySocket.Input("history", optional=True, tooltip="From Pseudo-History Pack."),
                io.Image.Input(
                    "image",
                    optional=True,
                    tooltip="The first frame. With a history it is not needed.",
                ),
                lift.depth_model_input(),
            ],
            outputs=[
                io.Image.Output(display_name="images"),
                io.Latent.Output(display_name="latent", tooltip="A batch, one for each chunk."),
                io.Float.Output(display_name="fps"),
            ],
        )

    @classmethod
    def execute(
        cls,
        helios: HeliosModel,
        prompt: list[Any],
        vae: Any,
        seed: int,
        frames: int,
        steps: int,
        double_first: bool,
        history: PseudoHistory | None = None,
        image: Tensor | None = None,
        depth_model: Any = None,
    ) -> io.NodeOutput:
        device, codec = runtime.device(0), wan.codec(vae)
        length = len(history.warp) if history else FRAMES
        recipe = Recipe(frames or length, seed, steps, double_first)
        sampler = Sampler(
            helios.network,
            helios.schedule,
            networks.compute(device, helios.precision),
            codec,
            helios.loras,
            lambda working_bytes: networks.load(helios.patchers, working_bytes),
            runtime.previews(recipe.total_steps, wan.FORMAT),
            runtime.device,
        )
        photo, lifter = _first_frame(image, history), lift.lifter(depth_model)
        images, latents = sampler(photo, prompt_of(prompt), recipe, history, lifter)
        own = history.warp if history else None
        fps = own.rollout.path.fps if isinstance(own, Rendered) else FORMATS["Helios"].fps
        latent = {"samples": runtime.result(wan.FORMAT.process_out(latents))}
        return io.NodeOutput(runtime.result(images), latent, float(fps))


def prompt_of(conditioning: list[Any]) -> Prompt:
    if len(conditioning) != 1:
        raise InputError("Helios takes one prompt. Connect Helios Prompt directly.")
    ((plain, extras),) = conditioning
    triggered = extras.get(TRIGGERED)
    return Prompt(plain[0, :TEXT_ROWS], None if triggered is None else triggered[0, :TEXT_ROWS])


def _first_frame(image: Tensor | None, history: PseudoHistory | None) -> Tensor:
    start = history.warp.pictures(slice(1), runtime.device(0))[0][0] if history else None
    if image is not None:
        photo = payloads.photo(image) / 255
        size = fitting_size(Size.of(photo)) if start is None else Size.of(start)
        return cover(photo[None], size)[0]
    if start is None:
        raise InputError("Connect a history from Pseudo-History Pack, or an image.")
    return start
