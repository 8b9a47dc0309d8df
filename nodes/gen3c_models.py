"""Loading GEN3C and its tokenizer."""

from typing import get_args

from comfy_api.latest import io

from .host import cosmos, folders, networks
from .host.networks import Precision
from .sockets import CATEGORY, choose


class LoadGEN3C(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadGEN3C",
            display_name="Load GEN3C",
            category=CATEGORY,
            description="Loads GEN3C-Cosmos-7B as an ordinary MODEL, for core's samplers and LoRA "
            "loader too.",
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=list(folders.files("diffusion_models")),
                    tooltip="The official model.pt, or safetensors, in models/diffusion_models. "
                    "Convert Model makes a file that loads much faster.",
                ),
                io.Combo.Input(
                    "precision", options=list(get_args(Precision)), tooltip=networks.PRECISION_TIP
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model_name: str, precision: Precision) -> io.NodeOutput:
        path = choose(folders.files("diffusion_models"), model_name)
        return io.NodeOutput(cosmos.load_model(path, precision))


class LoadGEN3CTokenizer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadGEN3CTokenizer",
            display_name="Load GEN3C Tokenizer",
            category=CATEGORY,
            description="Loads the official Cosmos-Tokenize1-CV8x8x8-720p files as a VAE. No code "
            "in them is run.",
            inputs=[
                io.Combo.Input(
                    "folder",
                    options=list(folders.tokenizers()),
                    tooltip="A folder in models/vae with encoder.jit, decoder.jit and mean_std.pt.",
                )
            ],
            outputs=[io.Vae.Output()],
        )

    @classmethod
    def execute(cls, folder: str) -> io.NodeOutput:
        return io.NodeOutput(cosmos.load_tokenizer(choose(folders.tokenizers(), folder)))
