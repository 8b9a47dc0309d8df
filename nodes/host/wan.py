"""Core's Wan 2.1 VAE and text encoder, as Helios uses them."""

from collections.abc import Iterator
from typing import Any

import comfy.latent_formats
import comfy.ldm.wan.vae
import comfy.text_encoders.wan
from torch import Tensor

from ...warphammer import kernels
from ...warphammer.errors import InputError
from ...warphammer.models.wan_vae import WanCodec
from . import networks

FORMAT = comfy.latent_formats.Wan21()
# The classic patcher makes room by unloading scattered layers of Helios. On a full card, about a
# gigabyte of what it then counts as free is in pieces too small for the pass's pictures.
HEADROOM = 1.5


def codec(vae: Any) -> WanCodec:
    """Our pass over the VAE's weights. The host's object is left as it is."""
    model = vae.first_stage_model
    colours = vae.output_channels, getattr(vae, "conv_out_channels", 3)
    if not isinstance(model, comfy.ldm.wan.vae.WanVAE) or colours != (3, 3):
        raise InputError("This is not Wan 2.1's VAE. Load wan_2.1_vae.safetensors.")

    def fetch(prefixes: tuple[str, ...], values: int) -> Iterator[tuple[str, Tensor]]:
        networks.load([vae.patcher], int(HEADROOM * values * vae.vae_dtype.itemsize))
        for name, layer in model.named_modules():
            if not f"{name}.".startswith(prefixes):
                continue
            if hasattr(layer, "comfy_cast_weights"):
                with networks.held(layer, vae.device) as (weight, bias):
                    assert bias is not None
                    yield f"{name}.weight", weight.to(vae.vae_dtype)
                    yield f"{name}.bias", bias.to(vae.vae_dtype)
            elif hasattr(layer, "gamma"):
                yield f"{name}.gamma", layer.gamma.to(vae.device, vae.vae_dtype)

    statistics = FORMAT.latents_mean.flatten(), FORMAT.latents_std.flatten()
    return WanCodec(fetch, *statistics, kernels.fastest(vae.device))


def encode_text(clip: Any, text: str) -> list[Any]:
    if not isinstance(clip.tokenizer, comfy.text_encoders.wan.WanT5Tokenizer):
        raise InputError("This is not Wan's text encoder. Load UMT5-XXL as type wan.")
    return clip.encode_from_tokens_scheduled(clip.tokenize(text))
