"""Times our VGGT beside the authors', from pictures to cameras and depth, on random weights.

python benchmarks/vggt_speed.py --comfyui CHECKOUT --vggt CHECKOUT
"""

import sys
import tempfile
from pathlib import Path

import torch
from harness import DEVICE, PACK, Table, arguments, hosted, random_tensor, relative_error
from safetensors.torch import save_file

sys.path.append(str(PACK / "tests"))
import tiny_geometry


def authors(checkout, state):
    """As their README runs it, less the point and track heads that we do not need."""
    sys.path.append(str(checkout))
    from vggt.models.vggt import VGGT

    with torch.device(DEVICE):
        network = VGGT(enable_point=False, enable_track=False).to(DEVICE).eval()
    network.load_state_dict(state)

    @torch.autocast(DEVICE.type, torch.bfloat16)
    def survey(images):
        found = network(images.to(DEVICE).permute(0, 3, 1, 2))
        return [found[key].cpu() for key in ("depth", "depth_conf", "pose_enc")]

    return survey


@torch.no_grad()
def main():
    options = arguments(__doc__, "vggt")
    pack = hosted(options.comfyui)
    nodes, side = pack("nodes.multiview"), 70 if options.tiny else 518
    shapes = tiny_geometry.vggt_shapes(**tiny_geometry.REAL_VGGT)
    state = {key: random_tensor(key, shape, torch.float32) for key, shape in shapes.items()}
    state["camera_head.pose_branch.fc2.weight"] *= 0.1
    state["camera_head.pose_branch.fc2.bias"][6:] = 0.25  # a sane rotation and lens
    state["depth_head.scratch.output_conv2.2.weight"] *= 0.1
    state = {key: each.cpu() for key, each in state.items()}
    pair, table = torch.rand(2, side, side, 3), Table("two views", options.repeats)
    theirs = authors(options.vggt, state)
    truth = table.time("the authors'", lambda: theirs(pair))[0][0, ..., 0]  # noqa: F821
    del theirs
    with tempfile.TemporaryDirectory() as scratch:
        save_file(state, file := Path(scratch, "model.safetensors"))
        nodes._files = lambda: {"": file}
        vggt = nodes.LoadVGGT.execute("")[0]
        survey = table.time("ours", lambda: nodes._surveyed(vggt, pair))
        print("  depth against theirs:", relative_error(survey.depth, truth))
        for count, size in () if options.tiny else ((100, (704, 1280)), (100, (640, 640))):
            clip = torch.rand(1, *size, 3).expand(count, -1, -1, -1)
            table.time(
                f"Cameras From Video, {count} x {size[1]}x{size[0]}",
                lambda clip=clip: nodes.CamerasFromVideo.execute(clip, vggt, 100),
                0,
            )


if __name__ == "__main__":
    main()
