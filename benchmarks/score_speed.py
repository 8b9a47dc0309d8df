"""Times Score Orbit with true frames, on SAM 2.1 tiny and DINOv2 small of random weights.

python benchmarks/score_speed.py --comfyui CHECKOUT
"""

import tempfile
from pathlib import Path

import torch
import transformers
from harness import Table, arguments, hosted


@torch.no_grad()
def main():
    options = arguments(__doc__)
    pack = hosted(options.comfyui)
    nodes, cameras = pack("nodes.score"), pack("warphammer.geometry.cameras")
    with tempfile.TemporaryDirectory() as scratch:
        small = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        transformers.Dinov2Model(small).save_pretrained(dino := Path(scratch, "dino"))
        transformers.Sam2Model(transformers.Sam2Config()).save_pretrained(sam := Path(scratch, "s"))
        networks = pack("warphammer.models.sam").Sam(sam), nodes.Dino(dino)
    models = [nodes.runtime.Managed(each, nodes.WORKING_BYTES) for each in networks]
    count, size = (2, cameras.Size(64, 48)) if options.tiny else (121, cameras.Size(1280, 704))
    lenses = cameras.intrinsics_from_fov(size).repeat(count, 1, 1)
    path = cameras.CameraPath(torch.eye(4).repeat(count, 1, 1), lenses, size)
    made, true = torch.rand(2, count, size.height, size.width, 3)
    masks = torch.zeros(count, size.height, size.width)
    masks[:, size.height // 4 :, size.width // 4 : size.width // 2] = 1
    table = Table(f"{count} x {size.width}x{size.height}", options.repeats)
    for label, given in {
        "SAM follows both clips": (masks[:1], *models),
        "the true masks are given": (masks, *models),
        "PSNR and SSIM alone": (masks,),
    }.items():
        table.time(
            label,
            lambda given=given: nodes.ScoreOrbit.execute(
                made, path, nodes.Recording(path.poses), true, *given
            ),
        )


if __name__ == "__main__":
    main()
