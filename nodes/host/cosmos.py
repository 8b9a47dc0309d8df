"""GEN3C as one of the host's own models, and its VAE."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import comfy.conds
import comfy.ldm.cosmos.vae
import comfy.model_base
import comfy.sd
import comfy.supported_models
import torch
from torch import Tensor, nn

from ...warphammer.errors import InputError
from ...warphammer.kernels.fp8 import FP8
from ...warphammer.models.gen3c import weights
from ...warphammer.models.layers import slots
from . import networks, runtime
from .cosmos_network import Network, TextMemo

BUFFERS = "warphammer_buffers"  # the warp latents' key in a CONDITIONING
SIGMA_MIN, SIGMA_MAX = 0.0002, 80.0
SCALED = json.dumps({"format": "float8_e4m3fn"}).encode()  # core's mark of a scaled fp8 layer


class Config(comfy.supported_models.CosmosI2V):
    sampling_settings = {"sigma_data": 0.5, "sigma_max": SIGMA_MAX, "sigma_min": SIGMA_MIN}  # noqa: RUF012


class GEN3C(comfy.model_base.CosmosVideo):
    def __init__(self, config: Config) -> None:
        kind = comfy.model_base.ModelType.EDM
        comfy.model_base.BaseModel.__init__(self, config, kind, unet_model=Network)
        self.concat_keys = ("mask_inverted",)

    def concat_cond(self, **given: Any) -> Tensor:
        buffers, shape = given.get(BUFFERS), given["noise"].shape
        if buffers is None:
            raise InputError("GEN3C needs a warp. Pass both prompts through GEN3C Conditioning.")
        if given.get("denoise_mask") is None or buffers.shape[2:] != shape[2:]:
            raise InputError("The latent is not this warp's. Use GEN3C Conditioning's.")
        start = super().concat_cond(**given)
        # Also where the negative was made from the positive, as by Conditioning Zero Out.
        buffers = buffers.to(start) * (given.get("prompt_type") != "negative")
        return torch.cat([start, buffers.expand(len(start), -1, -1, -1, -1)], 1)

    def extra_conds(self, **given: Any) -> dict[str, Any]:
        conds = super().extra_conds(**given)
        if given.get("hooks") is None:  # hooks change weights in mid-run
            conds["text_memo"] = comfy.conds.CONDConstant(TextMemo())
        return conds

    def memory_required(self, input_shape: Sequence[int], cond_shapes: Any = None) -> int:
        """The clips of a batch go through the network in turn."""
        values = 3 * math.prod(input_shape[2:]) * self.diffusion_model.model_channels
        return values * self.get_dtype_inference().itemsize


def settings(shape: weights.Shape) -> dict[str, Any]:
    """The arguments of core's Cosmos network."""
    return {
        "image_model": "cosmos",
        "num_blocks": shape.blocks,
        "model_channels": shape.width,
        "num_heads": shape.width // weights.HEAD,
        "in_channels": weights.INPUTS,
        "out_channels": weights.CHANNELS,
        "max_img_h": 2 * weights.MAX_ROWS,
        "max_img_w": 2 * weights.MAX_ROWS,
        "max_frames": weights.MAX_LATENTS,
        "patch_spatial": 2,
        "patch_temporal": 1,
        "block_x_format": "THWBD",
        "pos_emb_cls": "rope3d",
        "rope_t_extrapolation_ratio": 2.0,
        "extra_per_block_abs_pos_emb": True,
        "extra_per_block_abs_pos_emb_type": "learnable",
        "affline_emb_norm": True,
        "use_adaln_lora": True,
        "adaln_lora_dim": weights.RANK,
    }


def load_model(path: Path, precision: networks.Precision) -> Any:
    storage, (checkpoint, shape) = networks.storage(precision), weights.open_gen3c(path)
    holder = weights.skeleton(shape)
    checkpoint.load(holder, storage, networks.read, runtime.progress(len(checkpoint.entries)))
    return networks.patcher(assemble(holder, shape, precision))


def assemble(holder: nn.Module, shape: weights.Shape, precision: networks.Precision) -> GEN3C:
    """Core's network with the weights of a filled `skeleton`."""
    state, dtype = {}, networks.compute(runtime.device(0), precision).dtype
    config = Config(settings(shape))
    for key, layer, _ in slots(holder):
        state[key] = layer.weight.data
        if layer.weight.dtype == FP8:
            config.quant_config = {"mixed_ops": True}
            state[f"{key}_scale"] = torch.tensor(layer.scale)
            state[key.removesuffix("weight") + "comfy_quant"] = torch.tensor(list(SCALED)).byte()
    stored = dtype if config.quant_config else state[weights.SIGNATURE].dtype
    config.set_inference_dtype(stored, dtype)
    model = GEN3C(config)
    model.diffusion_model.precision = precision
    model.diffusion_model.load_state_dict(state, assign=True)
    return model


def load_tokenizer(folder: Path) -> Any:
    state = weights.read_tokenizer(folder)
    haar = {"decoder.unpatcher3d.wavelets": torch.full((2,), 0.5**0.5)}  # how core knows this VAE
    vae = comfy.sd.VAE(haar | {key: value.clone() for key, value in state.items()})
    if missing := dict(vae.first_stage_model.named_parameters()).keys() - state.keys():
        raise InputError(f"'{folder.name}' lacks {min(missing)}. It is not CV8x8x8-720p.")
    return vae


def check_vae(vae: Any) -> None:
    if not isinstance(vae.first_stage_model, comfy.ldm.cosmos.vae.CausalContinuousVideoTokenizer):
        raise InputError("This is not GEN3C's VAE. Load the Cosmos CV8x8x8 tokenizer.")


def check_model(model: Any) -> None:
    if not isinstance(model.model, GEN3C):
        raise InputError("This model is not GEN3C. Connect Load GEN3C.")
