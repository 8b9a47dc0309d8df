"""Core's Cosmos network with a faster way through its blocks. Its layers and keys are core's."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import comfy.ldm.modules.attention as attentions
import comfy.model_management as management
import comfy.ops
import torch
from comfy.ldm.cosmos.model import GeneralDIT
from comfy.quant_ops import QuantizedTensor
from torch import Tensor

from ...warphammer.kernels.fp8 import Narrow
from ...warphammer.models.gen3c.weights import HEAD
from ...warphammer.models.layers import Compute, product
from . import networks

Keys = tuple[Tensor, Tensor]


@dataclass(eq=False)
class TextMemo:
    """One branch's text keys and values in each block, for the length of one sampling run."""

    keys: dict[tuple[int, str], Keys] = field(default_factory=dict)


class _CoreCompute(Compute):
    """Takes weights from core's layers, with any LoRA that the host has patched in."""

    def linear(self, layer: Any, x: Tensor | Narrow) -> Tensor:
        with self._held(layer) as (weight, _):
            if isinstance(weight, QuantizedTensor):
                return product(x, weight._qdata, weight.params.scale, None)
            return product(x, weight, 1.0, None)

    def normed(self, layers: Any, x: Tensor | Narrow, turns: Tensor | None) -> Tensor:
        y = self.linear(layers[0], x)
        with self._held(layers[1]) as (gain, _):
            return self.kernels.head_turn(y, gain, turns)

    def _held(self, layer: Any) -> Any:
        management.throw_exception_if_processing_interrupted()
        types = {"dtype": self.dtype, "compute_dtype": self.dtype}
        return comfy.ops.CastBiasWeightContext(
            layer, device=self.device, offloadable=True, want_requant=self.narrow, **types
        )


class Network(GeneralDIT):
    precision: networks.Precision = "bf16"

    def _forward(
        self, x: Tensor, timesteps: Tensor, context: Tensor, *more: Any, **named: Any
    ) -> Tensor:
        if torch.is_grad_enabled():  # core's trainer
            return super()._forward(x, timesteps, context, *more, **named)
        run = _CoreCompute(
            **vars(replace(networks.compute(x.device, self.precision), dtype=x.dtype))
        )
        options = named.get("transformer_options", {})
        if "optimized_attention_override" in options:
            chosen = partial(attentions.optimized_attention, transformer_options=options)
            run = replace(run, attention=chosen)
        memo, (_, fps, *_) = named.get("text_memo") or TextMemo(), more
        clips = zip(x.split(1), timesteps.split(1), context.split(1), strict=True)
        return torch.cat([self._clip(run, *clip, fps, memo, n) for n, clip in enumerate(clips)])

    def _clip(
        self,
        run: _CoreCompute,
        clip: Tensor,
        time: Tensor,
        text: Tensor,
        fps: float | None,
        memo: TextMemo,
        number: int,
    ) -> Tensor:
        given = self.forward_before_blocks(clip, time, text, fps=fps)
        grid, x = given["x"].shape[:3], given.pop("x").flatten(0, 3).contiguous()
        places = given["extra_pos_emb_B_T_H_W_D_or_T_H_W_B_D"].flatten(0, 3).to(x.dtype)
        turns = given["rope_emb_L_1_1_D"].view(len(x), -1, 2, 2)[..., 0].contiguous()
        embedded, shared = given["affline_emb_B_D"], given["adaln_lora_B_3D"]
        # With no biases, attending to a text of zeros adds exactly nothing.
        words = run.feed(text[0].contiguous()) if text.any() else None

        for name, block in self.blocks.items():
            x += places
            for index, part in enumerate(block.blocks):
                if index == 1 and words is None:
                    continue
                terms = (part.adaLN_modulation(embedded) + shared).float().view(3, 1, -1)
                terms[1] += 1
                shift, gain, gate = terms.expand(-1, 2, -1)
                h = run.modulate(x, gain, shift, 0)
                if index == 0:
                    h = _attend(run, part.block.attn, h, turns, _keys(run, part, h, turns))
                elif index == 1:
                    if (number, name) not in memo.keys:
                        assert words is not None
                        memo.keys[number, name] = _keys(run, part, words, None)
                    h = _attend(run, part.block.attn, h, None, memo.keys[number, name])
                else:
                    h = run.feed(run.linear(part.block.layer1, h), "erf")
                    h = run.linear(part.block.layer2, h)
                x = run.kernels.add(x, h, gate, 0)
                del h
        return self.decoder_head(x.view(1, *grid, -1), embedded, None, clip.shape, None, shared)


def _keys(run: _CoreCompute, part: Any, x: Tensor | Narrow, turns: Tensor | None) -> Keys:
    return run.normed(part.block.attn.to_k, x, turns), run.linear(part.block.attn.to_v[0], x)


def _attend(
    run: _CoreCompute, layers: Any, x: Tensor | Narrow, turns: Tensor | None, keys: Keys
) -> Tensor:
    mixed = run.mix(run.normed(layers.to_q, x, turns), *keys, HEAD)
    return run.linear(layers.to_out[0], run.feed(mixed))
