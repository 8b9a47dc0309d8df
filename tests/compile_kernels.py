"""Compiles each kernel for an RTX 30 and an RTX 40 series card, with no card and no launch."""

from functools import partial
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from warphammer.kernels import fused

triton.JITFunction.__getitem__ = lambda kernel, grid: partial(kernel.warmup, grid=grid)
for card in (86, 89):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=partial(GPUTarget, "cuda", card, 32),
            get_current_device=partial(int, card),
            get_current_stream=int,
        )
    )
    x, rows, turns = torch.ones(3, 5120).bfloat16(), torch.ones(2, 5120), torch.ones(3, 64, 2)
    fused.modulate(x, rows, rows, 1, x.dtype)
    fused.add(x, x, rows, 1)
    fused.norm_turn(x, x[0], turns)
    fused.head_turn(x, x[0, :128], turns)
    fused.norm_silu(x[:, :96].contiguous(), rows[0, :96], x[0, :96], x[:, :96].contiguous())
    if card == 89:
        fused.modulate(x, rows, rows, 1, torch.float8_e4m3fn)
        fused.narrow(x, torch.tensor(1.0), "tanh")
