"""The large networks under the host's model management: their layers, precision and attention."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

import comfy.ldm.modules.attention as attentions
import comfy.model_management as management
import comfy.model_patcher
import comfy.ops
import comfy.utils
import torch
from comfy.cli_args import args
from torch import Tensor, nn

from ...warphammer import kernels
from ...warphammer.checkpoints import Storage
from ...warphammer.errors import InputError
from ...warphammer.models.layers import Attention, Compute, Layer, attend_cudnn

Precision = Literal["bf16", "fp8 storage", "fp8 matmul"]
PRECISION_TIP = (
    "bf16: the authors' precision; an fp8 file stays fp8. fp8 storage halves the memory. fp8 "
    "matmul is faster too, and needs an RTX 40 series card or later. The picture quality of fp8 "
    "is unproven."
)


def held(layer: Any, device: torch.device) -> AbstractContextManager[tuple[Tensor, Tensor | None]]:
    """A castable layer's weight and bias on `device`, in their stored types."""
    management.throw_exception_if_processing_interrupted()
    bias = None if layer.bias is None else layer.bias.dtype
    return comfy.ops.CastBiasWeightContext(
        layer, dtype=layer.weight.dtype, device=device, bias_dtype=bias, offloadable=True
    )


class HostLayer(Layer, comfy.ops.CastWeightBiasOp):
    """A layer that the host may keep on the device, or stream to it at each use."""

    held = held


def patcher(network: nn.Module) -> Any:
    return comfy.model_patcher.CoreModelPatcher(
        network, management.get_torch_device(), management.unet_offload_device()
    )


def load(patchers: Sequence[Any], working_bytes: int) -> None:
    management.load_models_gpu(list(patchers), working_bytes)


def spare(patcher: Any) -> int:
    """The device memory that is left once the whole of that model is on it."""
    waiting = patcher.model_size() - patcher.loaded_size()
    return int(management.get_free_memory() - waiting - management.extra_reserved_memory())


def read(path: str | Path) -> dict[str, Tensor]:
    """A safetensors file, mapped in the way that the host's patcher streams from."""
    return comfy.utils.load_torch_file(str(path))


def storage(precision: Precision) -> Storage:
    if precision == "fp8 matmul" and not management.supports_fp8_compute():
        raise InputError("This device cannot multiply fp8. Choose fp8 storage.")
    if precision.startswith("fp8"):
        if management.is_device_mps(management.get_torch_device()):
            raise InputError(
                "Apple's GPUs cannot hold fp8. Choose bf16, and a file that is not fp8."
            )
        return "fp8"
    return "as stored" if args.fp32_unet else "bf16"


def compute(device: torch.device, precision: Precision) -> Compute:
    dtype = management.unet_manual_cast(None, device, [torch.bfloat16, torch.float16])
    dtype = torch.float32 if args.fp32_unet else dtype
    narrow = precision == "fp8 matmul"
    return Compute(device, dtype, kernels.fastest(device), attention(device), narrow)


def attention(device: torch.device) -> Attention:
    """The host's choice; but where that is torch's, data-centre cards are faster with cuDNN's."""
    chosen = attentions.optimized_attention
    nvidia = device.type == "cuda" and management.is_nvidia()
    data_centre = nvidia and torch.cuda.get_device_capability(device)[0] in (9, 10)
    return attend_cudnn if data_centre and chosen is attentions.attention_pytorch else chosen
