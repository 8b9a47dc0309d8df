"""A fast pass through Wan 2.1's VAE, on weights with ComfyUI's names.

Pictures are (T, H, W, C) throughout, which is the layout that convolutions on a GPU want. A
convolution's bias is carried along, and added by whichever kernel next reads the picture.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

from ..kernels import plain

SPACE, TIME = 8, 4  # pixels and frames to a latent
RUN_PIXELS = 8 * 640 * 384  # taken through the network at once
ALIGNMENT = 8  # tensor cores want channels in multiples of this

Biased = tuple[Tensor, Tensor]  # a picture, and the float32 bias (C) that it still lacks


@dataclass(frozen=True, eq=False)
class WanCodec:
    """Frames (4k + 1, H, W, 3) in 0..1 to latents (C, k + 1, h, w), less `mean` over `std`.

    `fetch` is given key prefixes and the number of values that the pass will hold at once. It
    yields the weights with those keys, on the device and in the type to use.
    """

    fetch: Callable[[tuple[str, ...], int], Iterable[tuple[str, Tensor]]]
    mean: Tensor
    std: Tensor
    kernels: ModuleType = plain

    def encode(self, frames: Tensor) -> Tensor:
        """The posterior's mean."""
        net, step = self._begin(("encoder.", "conv1."), frames[0, ..., 0].numel())
        runs = []
        for run in _runs(frames, step * TIME):
            y = net.conv("encoder.conv1", (run.to(net.device) * 2 - 1).to(net.dtype))
            y = net.stack("encoder.middle", net.stack("encoder.downsamples", y))
            runs.append(_whole(net.conv("conv1", _whole(net.head("encoder", y)))))
        x = torch.cat(runs).chunk(2, 3)[0].float()
        return ((x - self.mean.to(x)) / self.std.to(x)).permute(3, 0, 1, 2).contiguous()

    def decode(self, latents: Tensor) -> Iterator[Tensor]:
        """The frames in float32, a run at a time."""
        net, step = self._begin(("decoder.", "conv2."), latents[0, 0].numel() * SPACE**2)
        x = latents.to(net.device).permute(1, 2, 3, 0).contiguous()
        x = _whole(net.conv("conv2", (x * self.std.to(x) + self.mean.to(x)).to(net.dtype)))
        for run in _runs(x, step):
            y = net.stack("decoder.middle", net.conv("decoder.conv1", run))
            picture, bias = net.head("decoder", net.stack("decoder.upsamples", y))
            yield ((picture[..., :3] + (bias[:3] + 1)) / 2).clamp_(0, 1)

    def _begin(self, prefixes: tuple[str, ...], pixels: int) -> tuple["_Pass", int]:
        """A pass for frames of that many pixels, and how many latents it takes at once."""
        step = max(1, RUN_PIXELS // (TIME * pixels))
        values = (2400 + 520 * TIME * step) * pixels + 10**8
        weights = {key: _laid_out(key, weight) for key, weight in self.fetch(prefixes, values)}
        return _Pass(weights, self.kernels), step


def _runs(x: Tensor, step: int) -> Iterator[Tensor]:
    yield x[:1]
    yield from (x[start : start + step] for start in range(1, len(x), step))


def _laid_out(key: str, weight: Tensor) -> Tensor:
    """A copy, for the original is only on loan. All convolutions become 3D and channels-last."""
    if not key.endswith(".weight"):
        return weight.flatten().to(torch.float32 if key.endswith(".bias") else None, copy=True)
    weight = weight[:, :, None] if weight.ndim == 4 else weight
    inputs = -weight.shape[1] % ALIGNMENT if key == "encoder.conv1.weight" else 0
    outputs = -len(weight) % ALIGNMENT if key == "decoder.head.2.weight" else 0
    weight = F.pad(weight.permute(0, 2, 3, 4, 1), (0, inputs, *[0] * 7, outputs))
    return weight.contiguous().permute(0, 4, 1, 2, 3)


class _Pass:
    """One clip's way through the encoder or the decoder."""

    def __init__(self, weights: dict[str, Tensor], kernels: ModuleType) -> None:
        self.weights, self.kernels = weights, kernels
        like = next(weight for key, weight in weights.items() if key.endswith(".weight"))
        self.device, self.dtype = like.device, like.dtype
        self.past: dict[str, Tensor] = {}  # the frames that each causal convolution saw last

    def stack(self, name: str, y: Biased) -> Biased:
        index = 0
        while True:
            layer = f"{name}.{index}"
            if f"{layer}.residual.0.gamma" in self.weights:
                y = self._residual(layer, y)
            elif f"{layer}.to_qkv.weight" in self.weights:
                y = self._attention(layer, _whole(y))
            elif f"{layer}.resample.1.weight" in self.weights:
                y = (self._halve if name.startswith("encoder") else self._double)(layer, _whole(y))
            else:
                return y
            index += 1

    def head(self, name: str, y: Biased) -> Biased:
        return self.conv(f"{name}.head.2", *y, self.weights[f"{name}.head.0.gamma"])

    def _residual(self, name: str, y: Biased) -> Biased:
        z = self.conv(f"{name}.residual.2", *y, self.weights[f"{name}.residual.0.gamma"])
        z = self.conv(f"{name}.residual.6", *z, self.weights[f"{name}.residual.3.gamma"])
        if f"{name}.shortcut.weight" in self.weights:
            y = self.conv(f"{name}.shortcut", _whole(y))
        return z[0].add_(y[0]), z[1] + y[1]

    def _attention(self, name: str, x: Tensor) -> Biased:
        normed = F.rms_norm(x, x.shape[3:], self.weights[f"{name}.norm.gamma"], 1e-24)
        q, k, v = _whole(self.conv(f"{name}.to_qkv", normed)).flatten(1, 2)[:, None].chunk(3, 3)
        mixed = F.scaled_dot_product_attention(q, k, v).reshape(x.shape)
        y, bias = self.conv(f"{name}.proj", mixed)
        return y.add_(x), bias

    def _halve(self, name: str, x: Tensor) -> Biased:
        y = self._apply(f"{name}.resample.1", F.pad(x, (0, 0, 0, 1, 0, 1)), (1, 2, 2), False)
        if f"{name}.time_conv.weight" not in self.weights:
            return y
        before, x = self.past.get(name), _whole(y)
        self.past[name] = x[-1:].clone()
        if before is None:  # the first frame stands alone
            return x, torch.zeros_like(y[1])
        return self._apply(f"{name}.time_conv", torch.cat([before, x]), (2, 1, 1))

    def _double(self, name: str, x: Tensor) -> Biased:
        if f"{name}.time_conv.weight" in self.weights and name in self.past:
            x = _whole(self.conv(f"{name}.time_conv", x)).unflatten(3, (2, -1))
            x = x.permute(0, 3, 1, 2, 4).flatten(0, 1)
        self.past[name] = x.new_empty(0)  # the first frame, which stands alone, has gone by
        x = F.interpolate(x.permute(0, 3, 1, 2), scale_factor=2).permute(0, 2, 3, 1)
        return self._apply(f"{name}.resample.1", x)

    def conv(
        self, name: str, x: Tensor, bias: Tensor | None = None, gain: Tensor | None = None
    ) -> Biased:
        """A causal convolution of `x` or, given a `gain`, of SiLU of the norm of `x` + `bias`."""
        _, channels, reach = self.weights[f"{name}.weight"].shape[:3]
        if reach == 1:
            return self._apply(name, x)
        padded = x.new_empty(len(x) + reach - 1, *x.shape[1:3], channels)
        padded[: reach - 1] = self.past.get(name, 0)
        if gain is None:
            padded[reach - 1 :] = F.pad(x, (0, channels - x.shape[3]))
        else:
            self.kernels.norm_silu(x, bias, gain, padded[reach - 1 :])
        self.past[name] = padded[1 - reach :].clone()
        return self._apply(name, padded)

    def _apply(
        self, name: str, x: Tensor, stride: tuple[int, int, int] = (1, 1, 1), pad: bool = True
    ) -> Biased:
        weight = self.weights[f"{name}.weight"]
        margin = weight.shape[3] // 2 * pad
        y = F.conv3d(x[None].permute(0, 4, 1, 2, 3), weight, None, stride, (0, margin, margin))
        return y[0].permute(1, 2, 3, 0).contiguous(), self.weights[f"{name}.bias"]


def _whole(y: Biased) -> Tensor:
    return y[0] + y[1].to(y[0].dtype)
