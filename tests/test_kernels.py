"""Each Triton kernel against its torch twin. Without a GPU, Triton's interpreter runs them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from warphammer.kernels import plain

pytest.importorskip("triton")
from warphammer.kernels import fused

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE)


@pytest.mark.parametrize("width", [256, 5120])
def test_token_kernels(width):
    x, rows = normal(7, width) * 3 + 1, normal(2, 6, width)
    for name, *arguments in (
        ("modulate", rows[:, 0], rows[:, 1], 3, torch.float32),
        ("add", x.flip(0), rows[:, 2], 3),
        ("norm_turn", rows[0, 0], normal(7, 64, 2)),
        ("head_turn", normal(128), normal(7, 64, 2)),
        ("head_turn", normal(128), None),
    ):
        ours, truth = (getattr(each, name)(x.clone(), *arguments) for each in (fused, plain))
        torch.testing.assert_close(ours, truth, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("channels", [8, 96, 384])
def test_the_vae_kernel(channels):
    x, (bias, gain) = normal(2, 5, 7, channels), normal(2, channels)
    ours, truth = torch.empty_like(x), torch.empty_like(x)
    fused.norm_silu(x, bias, gain, ours)
    plain.norm_silu(x, bias, gain, truth)
    torch.testing.assert_close(ours, truth)


@pytest.mark.parametrize("gelu", [None, "erf", "tanh"])
def test_narrowing(gelu):
    if DEVICE == "cpu" or torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs a card with fp8")
    x, scale = normal(9, 1000), torch.tensor(0.02, device=DEVICE)
    ours, truth = (each.narrow(x.clone(), scale, gelu).float() for each in (fused, plain))
    assert (ours != truth).float().mean() < 0.01
    torch.testing.assert_close(ours, truth, rtol=0.13, atol=0.01)


def test_every_kernel_compiles_for_real_cards(tmp_path):
    """The interpreter accepts code that the compiler does not."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_kernels.py")
    subprocess.run([sys.executable, script], env=environment, check=True)
    assert len({each.stem for each in tmp_path.rglob("*.cubin")}) == 6
