"""Times one call of our GEN3C network beside the host's stock Cosmos network, on random weights.

python benchmarks/gen3c_speed.py --comfyui CHECKOUT
"""

from unittest import mock

import torch
from harness import DEVICE, Table, arguments, hosted, random_tensor, relative_error


@torch.no_grad()
def main():
    options = arguments(__doc__)
    pack = hosted(options.comfyui)
    weights, cosmos = pack("warphammer.models.gen3c.weights"), pack("nodes.host.cosmos")
    import comfy.ldm.cosmos.model
    import comfy.ldm.modules.attention
    import comfy.ops

    shape, grid = (
        (weights.Shape(2, 256), (3, 4, 6)) if options.tiny else (weights.Shape(), (16, 88, 160))
    )
    dtype = torch.float32 if options.tiny else torch.bfloat16
    holder = weights.skeleton(shape)
    layers = list(pack("warphammer.models.layers").slots(holder))
    for key, layer, _ in layers:
        layer.weight = torch.nn.Parameter(random_tensor(key, layer.weight.shape, dtype), False)
    x, text = (torch.randn(size).to(DEVICE, dtype) for size in ((1, 81, *grid), (1, 512, 1024)))
    time, table = torch.zeros(1, device=DEVICE), Table(f"latent {grid}", options.repeats)

    stock = comfy.ldm.cosmos.model.GeneralDIT(
        **cosmos.settings(shape), dtype=dtype, operations=comfy.ops.disable_weight_init
    )
    stock.load_state_dict({key: layer.weight for key, layer, _ in layers}, assign=True)
    truth = table.time("stock, bf16", lambda: stock.to(DEVICE)(x, time, text, fps=24))

    def case(label, network, repeats=None, text=text):
        memo = cosmos.TextMemo()
        flow = table.time(label, lambda: network(x, time, text, fps=24, text_memo=memo), repeats)
        if text.any():
            print("  against stock:", relative_error(flow, truth))

    kernels, hosts = pack("warphammer.kernels"), comfy.ldm.modules.attention.optimized_attention
    ours = cosmos.assemble(holder, shape, "bf16").diffusion_model.to(DEVICE)
    case("ours, bf16", ours)
    case("ours, bf16, no text", ours, 0, text * 0)
    with mock.patch.object(cosmos.networks, "attention", lambda _: hosts):
        case("ours, bf16, the host's attention", ours, 0)
    with mock.patch.object(kernels, "fastest", lambda _: kernels.plain):
        case("ours, bf16, no Triton", ours, 0)
    for _, layer, _ in layers:
        if layer.role == "bulk":
            narrow, layer.scale = pack("warphammer.kernels.fp8").quantise(layer.weight)
            layer.weight = torch.nn.Parameter(narrow, False)
    case(
        "ours, fp8 matmul", cosmos.assemble(holder, shape, "fp8 matmul").diffusion_model.to(DEVICE)
    )


if __name__ == "__main__":
    main()
