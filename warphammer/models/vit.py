"""The vision transformer that SAM 3D and VGGT share, with Meta's names. It is of stock layers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import nested

PATCH, SIDE, REGISTERS, HEAD = 14, 518, 4, 64
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Shapes = Mapping[str, tuple[int, ...]]  # of a checkpoint's tensors


def count(shapes: Shapes, prefix: str) -> int:
    """How many numbered blocks there are under `prefix`."""
    return len({key[len(prefix) :].split(".")[0] for key in shapes if key.startswith(prefix)})


def blank(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


@contextmanager
def mixed_precision(network: nn.Module) -> Iterator[None]:
    """Products in the type that the network's matrices are stored in; sums and norms in float32."""
    layer = next(each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv3d))
    device, dtype = layer.weight.device.type, layer.weight.dtype
    with (
        torch.no_grad(),
        nullcontext() if dtype == torch.float32 else torch.autocast(device, dtype),
    ):
        yield


@dataclass(frozen=True, eq=False)
class Rotary:
    """Turns the channels (..., N, head) of queries or keys: each pairs with its `partner`."""

    cos: Tensor
    sin: Tensor
    partner: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addcmul(x * self.cos, x.index_select(-1, self.partner), self.sin)


class Gain(nn.Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.gamma = blank(*shape)


class Block(nn.Module):
    """Pre-norm attention and MLP; `scaled` with layer scale, `normed` with a norm on q and k."""

    def __init__(
        self,
        width: int,
        heads: int,
        eps: float,
        ratio: int = 4,
        scaled: bool = True,
        normed: bool = False,
    ) -> None:
        super().__init__()
        self.heads, self.normed = heads, normed
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        norms = {f"{name}_norm": nn.LayerNorm(width // heads, eps) for name in "qk" * normed}
        self.attn = nested(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)} | norms
        )
        self.mlp = nested(
            {"fc1": nn.Linear(width, ratio * width), "fc2": nn.Linear(ratio * width, width)}
        )
        self.ls1, self.ls2 = (Gain(width) if scaled else None for _ in range(2))

    def forward(self, x: Tensor, rotary: Rotary | None = None) -> Tensor:
        """Tokens (B, N, D)."""
        q, k, v = (
            self.attn.qkv(self.norm1(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        if self.normed:
            q, k = self.attn.q_norm(q), self.attn.k_norm(k)
        if rotary:
            q, k = rotary(q), rotary(k)
        y = self.attn.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        del q, k, v
        x = torch.addcmul(x, y, self.ls1.gamma) if self.ls1 else x + y
        y = self.mlp.fc2(F.gelu(self.mlp.fc1(self.norm2(x))))
        return torch.addcmul(x, y, self.ls2.gamma) if self.ls2 else x + y


class Dino(nn.Module):
    """DINOv2 with registers."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.cls_token, self.register_tokens = blank(1, 1, width), blank(1, REGISTERS, width)
        self.pos_embed, self.mask_token = blank(1, 1 + (SIDE // PATCH) ** 2, width), blank(1, width)
        self.patch_embed = nested({"proj": nn.Conv2d(3, width, PATCH, PATCH)})
        self.blocks = nn.ModuleList(Block(width, width // HEAD, 1e-6) for _ in range(depth))
        self.norm = nn.LayerNorm(width, 1e-6)

    @classmethod
    def sized(cls, shapes: Shapes, prefix: str) -> "Dino":
        return cls(shapes[f"{prefix}cls_token"][2], count(shapes, f"{prefix}blocks."))

    def forward(self, images: Tensor) -> Tensor:
        """The class, register and patch tokens of (B, 3, H, W) in 0..1, before `norm`."""
        mean, std = images.new_tensor([MEAN, STD])[..., None, None]
        patches = self.patch_embed.proj((images - mean) / std)
        places = self.pos_embed[:, 1:].mT.unflatten(2, (SIDE // PATCH, -1))
        if places.shape[2:] != patches.shape[2:]:  # on the CPU, since not every device antialiases
            places = F.interpolate(places.cpu(), patches.shape[2:], mode="bicubic", antialias=True)
        special = torch.cat([self.cls_token + self.pos_embed[:, :1], self.register_tokens], 1)
        patches = (patches + places.to(images.device)).flatten(2).mT
        x = torch.cat([special.expand(len(images), -1, -1), patches], 1)
        for block in self.blocks:
            x = block(x)
        return x
