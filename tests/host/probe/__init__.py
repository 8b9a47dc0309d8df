"""Test-only nodes that carry any value between a test and the server, as files."""

import string
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import comfy.sd
import folder_paths
import sentencepiece
import torch
from comfy.supported_models_base import ClipTarget
from comfy.text_encoders import wan
from comfy_api.latest import ComfyExtension, Types, io

from . import small_convolutions  # noqa: F401


class ProbeIn(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeIn", inputs=[io.String.Input("name")], outputs=[io.AnyType.Output()])

    @classmethod
    def execute(cls, name):
        value = torch.load(Path(folder_paths.get_input_directory(), name), weights_only=True)
        value = value["list"] if isinstance(value, dict) and "list" in value else value
        is_mesh = isinstance(value, dict) and "faces" in value
        return io.NodeOutput(Types.MESH(**value) if is_mesh else value)


class ProbeOut(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        inputs = [io.AnyType.Input("value"), io.String.Input("name")]
        inputs.append(io.AnyType.Input("after", optional=True))
        return io.Schema("ProbeOut", inputs=inputs, is_output_node=True)

    @classmethod
    def execute(cls, value, name, after=None):
        torch.save(value, Path(folder_paths.get_input_directory(), name))
        return io.NodeOutput()


class ProbeShape(io.ComfyNode):
    """Makes the graph run, and fails on NaN."""

    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeShape", inputs=[io.AnyType.Input("value")], is_output_node=True)

    @classmethod
    def execute(cls, value):
        assert value[-1].isfinite().all()
        return io.NodeOutput(ui={"shape": list(value.shape)})


class ProbeText(io.ComfyNode):
    """Core's Wan text encoder with one thin, random layer. No loader can shrink it."""

    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeText", outputs=[io.Clip.Output()])

    @classmethod
    def execute(cls):
        vocabulary = BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([string.printable[:95]]),
            model_writer=vocabulary,
            model_type="char",
            minloglevel=2,
            **{"vocab_size": 99, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1},
        )
        thin = {"num_layers": 1, "num_heads": 1, "d_ff": 8, "vocab_size": 99}
        clip = comfy.sd.CLIP(
            ClipTarget(wan.WanT5Tokenizer, wan.te()),
            tokenizer_data={"spiece_model": vocabulary.getvalue()},
            model_options={"umt5xxl_model_config": thin},
        )
        generator = torch.Generator().manual_seed(0)
        shapes = clip.cond_stage_model.state_dict().items()
        state = {key: 0.1 * torch.randn(each.shape, generator=generator) for key, each in shapes}
        clip.load_sd(state, full_model=True)
        return io.NodeOutput(clip)


class ProbeFault(io.ComfyNode):
    """Passes Helios on, set to run out of memory once, in the middle of its second block."""

    @classmethod
    def define_schema(cls):
        return io.Schema(
            "ProbeFault", inputs=[io.AnyType.Input("helios")], outputs=[io.AnyType.Output()]
        )

    @classmethod
    def execute(cls, helios):
        def fail(*_):
            hook.remove()
            raise torch.OutOfMemoryError("forced")

        hook = helios.network.blocks[1].attn2.register_forward_pre_hook(fail)
        return io.NodeOutput(helios)


class ProbeLayers(io.ComfyNode):
    """Gives a warp other pixels."""

    @classmethod
    def define_schema(cls):
        inputs = [io.AnyType.Input("warp"), io.AnyType.Input("layers")]
        return io.Schema("ProbeLayers", inputs=inputs, outputs=[io.AnyType.Output()])

    @classmethod
    def execute(cls, warp, layers):
        layers = {name: type(warp.photo)(**parts) for name, parts in layers.items()}
        return io.NodeOutput(replace(warp, **layers))


class ProbeCalls(io.ComfyNode):
    """A MODEL that notes its network's inputs and output in a list, which is filled later."""

    @classmethod
    def define_schema(cls):
        outputs = [io.Model.Output(), io.AnyType.Output()]
        return io.Schema("ProbeCalls", inputs=[io.Model.Input("model")], outputs=outputs)

    @classmethod
    def fingerprint_inputs(cls, **_):
        return float("nan")  # never cached

    @classmethod
    def execute(cls, model):
        def note(network, x, time, *more, **named):
            output = network(x, time, *more, **named)
            calls.append([each.float().cpu() for each in (x, time, output)])
            return output

        model, calls = model.clone(), []
        model.add_wrapper("diffusion_model", note)
        return io.NodeOutput(model, calls)


class Probes(ComfyExtension):
    async def get_node_list(self):
        return [ProbeIn, ProbeOut, ProbeShape, ProbeText, ProbeFault, ProbeLayers, ProbeCalls]


async def comfy_entrypoint():
    return Probes()
