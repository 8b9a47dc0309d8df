"""The authors' Warp-as-History pipeline, from a checkout of yyfz/Warp-as-History."""

import sys
from unittest import mock

import torch
from harness import DEVICE, random_tensor


def pipeline(checkout, shape, dtype, vae_width):
    """On random weights, in the types that their command line loads."""
    sys.path.append(str(checkout))
    from accelerate import init_empty_weights
    from diffusers import AutoencoderKLWan
    from helios.diffusers_version.scheduling_helios_diffusers import HeliosScheduler
    from helios.diffusers_version.transformer_helios_diffusers import HeliosTransformer3DModel
    from warp_as_history import WarpAsHistoryPipeline

    with init_empty_weights(include_buffers=False):
        network = HeliosTransformer3DModel(
            num_layers=shape.blocks, num_attention_heads=shape.width // 128, ffn_dim=shape.hidden
        )
    exact = set(network._keep_in_fp32_modules)
    state = {
        key: random_tensor(key, each.shape, torch.float32 if exact & {*key.split(".")} else dtype)
        for key, each in network.named_parameters()
    }
    network.load_state_dict(state, assign=True)
    network.register_to_config(image_dim=None)
    vae = torch.nn.Module.to(AutoencoderKLWan(base_dim=vae_width), DEVICE, dtype)
    theirs = WarpAsHistoryPipeline(
        tokenizer=None,
        text_encoder=None,
        vae=vae.eval().requires_grad_(False),
        scheduler=HeliosScheduler(
            scheduler_type="dmd", use_dynamic_shifting=True, time_shift_type="linear"
        ),
        transformer=network.to(DEVICE).eval().requires_grad_(False),
        is_distilled=True,
    )
    theirs.set_progress_bar_config(disable=True)
    return theirs, state


def factorable():
    """Their block noise's covariance is singular, and float32 cannot always factor it."""
    exact = torch.linalg.cholesky

    def nudged(matrix):
        return exact(matrix.double() + 1e-6 * torch.eye(4).to(matrix.device)).to(matrix.dtype)

    return mock.patch("torch.linalg.cholesky", nudged)
