"""The kernels of `plain` in Triton, one pass over memory each. Sums are in float32.

Counts are not specialised on, so that a new clip compiles nothing.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import plain

TILE = 4096  # elements for one program, where rows are short
EPSILON = tl.constexpr(plain.EPSILON)


def check(device: torch.device) -> None:
    """Raise unless Triton can launch a kernel on `device`."""
    x = torch.zeros(1, TILE, dtype=torch.bfloat16, device=device)
    add(x, x, torch.zeros(2, TILE, device=device), 0)


@triton.jit(do_not_specialize=["split"])
def _modulate(
    x: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    out: tl.tensor,
    stride: tl.tensor,
    split: tl.tensor,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = column < D
    value = tl.load(x + row * D + column, inside, 0).to(tl.float32)
    value = tl.where(inside, value - tl.sum(value) / D, 0)
    value *= tl.rsqrt(tl.sum(value * value) / D + EPSILON)
    term = tl.where(row < split, 0, stride) + column
    value = value * tl.load(gain + term, inside) + tl.load(shift + term, inside)
    tl.store(out + row * D + column, value.to(out.dtype.element_ty), inside)


def modulate(x: Tensor, gain: Tensor, shift: Tensor, split: int, dtype: torch.dtype) -> Tensor:
    assert x.is_contiguous() and gain.stride() == shift.stride()
    out, width = torch.empty_like(x, dtype=dtype), x.shape[1]
    block = triton.next_power_of_2(width)
    _modulate[(len(x),)](x, gain, shift, out, gain.stride(0), split, width, block, num_warps=8)
    return out


@triton.jit(do_not_specialize=["split"])
def _add(
    x: tl.tensor,
    y: tl.tensor,
    gate: tl.tensor,
    stride: tl.tensor,
    width: tl.tensor,
    split: tl.tensor,
) -> None:
    row, column = tl.program_id(0).to(tl.int64), tl.program_id(1) * 1024 + tl.arange(0, 1024)
    inside, place = column < width, row * width + column
    weight = tl.load(gate + tl.where(row < split, 0, stride) + column, inside)
    total = tl.load(x + place, inside).to(tl.float32) + weight * tl.load(y + place, inside)
    tl.store(x + place, total.to(x.dtype.element_ty), inside)


def add(x: Tensor, y: Tensor, gate: Tensor | None, split: int) -> Tensor:
    if gate is None:
        return plain.add(x, y, gate, split)
    assert x.is_contiguous() and y.is_contiguous()
    _add[len(x), triton.cdiv(x.shape[1], 1024)](x, y, gate, gate.stride(0), x.shape[1], split)
    return x


@triton.jit
def _norm_turn(
    x: tl.tensor,
    gain: tl.tensor,
    turns: tl.tensor,
    D: tl.constexpr,
    HEADS: tl.constexpr,
    HEAD: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, HEADS)[:, None] * HEAD + tl.arange(0, HEAD)
    inside = column < D
    value = tl.load(x + row * D + column, inside, 0).to(tl.float32)
    value *= tl.rsqrt(tl.sum(value * value) / D + EPSILON) * tl.load(gain + column, inside)
    real, imaginary = tl.split(tl.reshape(value, HEADS, HEAD // 2, 2))
    turn = tl.load(turns + row * HEAD + tl.arange(0, HEAD))
    cos, sin = tl.split(tl.reshape(turn, 1, HEAD // 2, 2))
    value = tl.join(real * cos - imaginary * sin, real * sin + imaginary * cos)
    tl.store(x + row * D + column, tl.reshape(value, HEADS, HEAD).to(x.dtype.element_ty), inside)


def norm_turn(x: Tensor, gain: Tensor, turns: Tensor | None) -> Tensor:
    if turns is None:
        return plain.norm_turn(x, gain, turns)
    assert x.is_contiguous() and turns.is_contiguous()
    width, head = x.shape[1], 2 * turns.shape[1]
    heads = triton.next_power_of_2(width // head)
    _norm_turn[(len(x),)](x, gain, turns, width, heads, head, num_warps=8)
    return x


@triton.jit(do_not_specialize=["turning"])
def _head_turn(
    x: tl.tensor,
    gain: tl.tensor,
    turns: tl.tensor,
    turning: tl.tensor,
    D: tl.constexpr,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
) -> None:
    row, pair = tl.program_id(0).to(tl.int64), tl.arange(0, HALF)[None, :]
    column = tl.arange(0, HEADS)[:, None] * 2 * HALF + pair
    inside, place = column < D, x + row * D + column
    a, b = tl.load(place, inside, 0).to(tl.float32), tl.load(place + HALF, inside, 0).to(tl.float32)
    norm = tl.rsqrt(tl.sum(a * a + b * b, 1)[:, None] / (2 * HALF) + EPSILON)
    a, b = a * norm * tl.load(gain + pair), b * norm * tl.load(gain + HALF + pair)
    if turning != 0:
        turn = turns + (row * HALF + pair) * 2
        cos, sin = tl.load(turn), tl.load(turn + 1)
        a, b = a * cos - b * sin, a * sin + b * cos
    tl.store(place, a.to(x.dtype.element_ty), inside)
    tl.store(place + HALF, b.to(x.dtype.element_ty), inside)


def head_turn(x: Tensor, gain: Tensor, turns: Tensor | None) -> Tensor:
    assert x.is_contiguous() and (turns is None or turns.is_contiguous())
    angles = x.new_empty(1, dtype=torch.float32) if turns is None else turns
    sizes = x.shape[1], triton.next_power_of_2(x.shape[1] // len(gain)), len(gain) // 2
    _head_turn[(len(x),)](x, gain, angles, int(turns is not None), *sizes, num_warps=8)
    return x


@triton.jit(do_not_specialize=["gelu"])
def _narrow(
    x: tl.tensor,
    scale: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    gelu: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + place, place < count).to(tl.float32)
    if gelu == 1:
        value *= 0.5 + 0.5 * tl.erf(0.7071067812 * value)
    if gelu == 2:
        value = tl.fdiv(value, 1 + tl.exp(-1.5957691216 * value * (1 + 0.044715 * value * value)))
    tl.store(out + place, (value * (1 / tl.load(scale))).to(out.dtype.element_ty), place < count)


def narrow(x: Tensor, scale: Tensor, gelu: plain.Gelu | None) -> Tensor:
    assert x.is_contiguous()
    out, kind = torch.empty_like(x, dtype=torch.float8_e4m3fn), (None, "erf", "tanh").index(gelu)
    _narrow[(triton.cdiv(x.numel(), TILE),)](x, scale, out, x.numel(), kind, TILE, num_warps=8)
    return out


@triton.jit(do_not_specialize=["rows"])
def _norm_silu(
    x: tl.tensor,
    bias: tl.tensor,
    gain: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    inside, place = (row < rows) & (column < C), row * C + column
    value = tl.load(x + place, inside, 0).to(tl.float32) + tl.load(bias + column, column < C, 0)
    spread = tl.sum(value * value, 1)[:, None] / C
    value *= tl.rsqrt(spread + 1e-24) * tl.load(gain + column, column < C, 0)
    tl.store(out + place, tl.fdiv(value, 1 + tl.exp(-value)).to(out.dtype.element_ty), inside)


def norm_silu(x: Tensor, bias: Tensor, gain: Tensor, out: Tensor) -> None:
    assert x.is_contiguous() and out.is_contiguous()
    width = len(gain)
    rows, block = x.numel() // width, triton.next_power_of_2(width)
    each = max(1, TILE // block)
    _norm_silu[(triton.cdiv(rows, each),)](x, bias, gain, out, rows, width, each, block)
