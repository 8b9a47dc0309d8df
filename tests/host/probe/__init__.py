"""Test-only nodes that carry any value between a test and the server, as files."""

from pathlib import Path

import folder_paths
import torch
from comfy_api.latest import ComfyExtension, Types, io


class ProbeIn(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeIn", inputs=[io.String.Input("name")], outputs=[io.AnyType.Output()])

    @classmethod
    def execute(cls, name):
        value = torch.load(Path(folder_paths.get_input_directory(), name), weights_only=True)
        is_mesh = isinstance(value, dict) and "faces" in value
        return io.NodeOutput(Types.MESH(**value) if is_mesh else value)


class ProbeOut(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        inputs = [io.AnyType.Input("value"), io.String.Input("name")]
        return io.Schema("ProbeOut", inputs=inputs, is_output_node=True)

    @classmethod
    def execute(cls, value, name):
        torch.save(value, Path(folder_paths.get_input_directory(), name))
        return io.NodeOutput()


class Probes(ComfyExtension):
    async def get_node_list(self):
        return [ProbeIn, ProbeOut]


async def comfy_entrypoint():
    return Probes()
