"""GEN3C, guided by a warp."""

from functools import partial
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..warphammer.errors import InputError
from ..warphammer.models.gen3c import clips
from ..warphammer.models.gen3c.weights import TEXT_ROWS, TEXT_WIDTH
from ..warphammer.render.warp import WORKING_BYTES, Warp
from . import lift, sockets
from .host import cosmos, runtime, sampling
from .sockets import CATEGORY, WarpSocket

Conditioning = list[Any]
NO_TEXT = (
    "From the old T5-XXL, loaded as type cosmos. Without it the text is zeros, as GEN3C allows."
)


def _shared_inputs() -> list[io.Input]:
    return [
        WarpSocket.Input("warp", tooltip="From Render Warp or Neutralize Aux."),
        io.Vae.Input("vae", tooltip="From Load GEN3C Tokenizer, or core's Cosmos CV8x8x8 VAE."),
        io.Conditioning.Input("positive", optional=True, tooltip=NO_TEXT),
        io.Conditioning.Input("negative", optional=True, tooltip=NO_TEXT),
    ]


class GEN3CConditioning(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerGEN3CConditioning",
            display_name="GEN3C Conditioning",
            category=CATEGORY,
            description="A warp of up to 121 frames, for any core sampler. The official recipe is "
            "euler, karras, 35 steps, cfg 2.",
            inputs=_shared_inputs(),
            outputs=[
                io.Conditioning.Output(display_name="positive"),
                io.Conditioning.Output(display_name="negative"),
                io.Latent.Output(display_name="latent"),
            ],
        )

    @classmethod
    def execute(
        cls,
        warp: Warp,
        vae: Any,
        positive: Conditioning | None = None,
        negative: Conditioning | None = None,
    ) -> io.NodeOutput:
        texts = _checked(warp, vae, positive, negative)
        return io.NodeOutput(*_conditioned(clips.guide(warp, vae.encode), *texts))


class GEN3CSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerGEN3CSampler",
            display_name="GEN3C Sampler",
            category=CATEGORY,
            description="GEN3C's whole recipe: a video of any length that follows the warp, 121 "
            "frames at a time.",
            inputs=[
                io.Model.Input("model", tooltip="From Load GEN3C."),
                *_shared_inputs(),
                sockets.seed_input(),
                io.Combo.Input(
                    "preset",
                    options=list(sampling.PRESETS),
                    tooltip="official: 70 network calls. fast: 30, with a multistep solver and "
                    "guidance on the noisier steps; it has not been tried on real weights.",
                ),
                io.Float.Input(
                    "cfg",
                    default=2,
                    min=1,
                    max=20,
                    step=0.1,
                    tooltip="2 is what GEN3C's own scripts call guidance 1.",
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
        model: Any,
        warp: Warp,
        vae: Any,
        seed: int,
        preset: str,
        cfg: float,
        positive: Conditioning | None = None,
        negative: Conditioning | None = None,
        depth_model: Any = None,
    ) -> io.NodeOutput:
        cosmos.check_model(model)
        texts, recipe = _checked(warp, vae, positive, negative), sampling.PRESETS[preset]
        steps = recipe.steps * len(clips.chunk_starts(len(warp)))
        on_step, latents = runtime.previews(steps, model.model.latent_format), []

        def generate(guide: clips.Guide, number: int) -> Tensor:
            inputs, own_seed = _conditioned(guide, *texts), (seed + number) % 2**64
            samples = sampling.sample(model, *inputs, recipe, cfg, own_seed, on_step)
            latents.append(runtime.result(samples))
            return vae.decode(latents[-1])[0]

        device, lifter = partial(runtime.device, WORKING_BYTES), lift.lifter(depth_model)
        images = runtime.result(clips.long_clip(warp, device, vae.encode, generate, lifter))
        return io.NodeOutput(images, {"samples": torch.cat(latents)}, float(warp.path.fps))


def _checked(warp: Warp, vae: Any, *texts: Conditioning | None) -> list[Conditioning]:
    cosmos.check_vae(vae)
    clips.check_path(warp.path)
    if any(text.shape[2] != TEXT_WIDTH for each in texts for text, _ in each or ()):
        raise InputError("The prompt is not from GEN3C's text encoder: the old T5, type cosmos.")
    return [each or [[torch.zeros(1, TEXT_ROWS, TEXT_WIDTH), {}]] for each in texts]


def _conditioned(
    guide: clips.Guide, positive: Conditioning, negative: Conditioning
) -> tuple[Conditioning, Conditioning, dict[str, Tensor]]:
    def joined(conditioning: Conditioning, buffers: Tensor) -> Conditioning:
        added = {cosmos.BUFFERS: buffers, "frame_rate": clips.NATIVE.fps}
        return [[text[:, :TEXT_ROWS], extras | added] for text, extras in conditioning]

    free = torch.ones_like(guide.start[:, :1])
    free[:, :, 0] = 0
    return (
        joined(positive, guide.buffers),
        joined(negative, torch.zeros_like(guide.buffers)),
        {"samples": guide.start, "noise_mask": free},
    )
