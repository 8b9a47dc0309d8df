"""fp8 with one scale for a whole tensor, which is the kind that every fp8 card can multiply."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
LARGEST = torch.finfo(FP8).max


@dataclass(frozen=True, eq=False)
class Narrow:
    """Activations of type `dtype`, held as fp8 `values` times `scale`."""

    values: Tensor
    scale: Tensor
    dtype: torch.dtype

    def __getitem__(self, rows: slice) -> "Narrow":
        return Narrow(self.values[rows], self.scale, self.dtype)

    @cached_property
    def unscaled(self) -> Tensor:
        return self.values.to(self.dtype)

    def linear(self, weight: Tensor, scale: float | Tensor, bias: Tensor | None) -> Tensor:
        """The product with an fp8 `weight` (out, in) times its `scale`."""
        scales = self.scale, torch.ones_like(self.scale) * scale
        return torch._scaled_mm(
            self.values, weight.T, *scales, bias, out_dtype=self.dtype, use_fast_accum=True
        )


def scale_for(x: Tensor) -> Tensor:
    """The float32 scale that brings the largest magnitude in `x` to fp8's."""
    return torch.linalg.vector_norm(x, torch.inf).float().clamp_min(1e-12) / LARGEST


def quantise(weight: Tensor) -> tuple[Tensor, float]:
    low, high = map(float, weight.aminmax())
    scale = max(-low, high, 1e-12) / LARGEST
    return (weight.float() / scale).to(FP8), scale
