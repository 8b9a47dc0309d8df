"""The real SAM 2.1 and ZoeDepth weights, and small random models of the other depth families."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from scenes import Scene, iou
from scipy import stats

from warphammer.errors import InputError
from warphammer.files.pictures import read_photo
from warphammer.geometry.cameras import Size
from warphammer.models.depth import DepthModel
from warphammer.models.sam import Proposals, Sam
from warphammer.prior.segment import _confirmed, segment

COFFEE = Path(__file__).parents[1] / "examples" / "coffee.png"
CUP, SAUCER, TABLE = (290, 140), (150, 280), (560, 200)


@pytest.fixture(scope="module")
def sam():
    return Sam()


def test_the_dominant_object_is_found_off_centre(sam):
    shot = Scene("box", aside=-0.6, size=Size(480, 320), focal=460).shoot()
    assert iou(segment(sam, torch.tensor(shot.image)), shot.mask) > 0.95


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ({}, [True, True, False]),
        ({"box": (165, 10, 415, 310)}, [True, False, False]),
        ({"points": [SAUCER], "background": [CUP]}, [False, True, False]),
    ],
)
def test_the_whole_is_found_unless_a_prompt_picks_a_part(sam, prompt, expected):
    mask = segment(sam, read_photo(COFFEE).image, **prompt)
    assert [bool(mask[y, x]) for x, y in (CUP, SAUCER, TABLE)] == expected


def test_a_close_call_goes_to_the_mask_that_its_own_box_gives_back():
    masks = torch.zeros(2, 256, 256, dtype=torch.bool)
    masks[0, 90:160, 40:110] = masks[1, 90:160, 140:200] = True
    answers = masks.repeat_interleave(3, 0)
    answers[:3, 100:] = False  # of a patch of wall, only one stripe comes back

    def ask(_):
        return Proposals(answers * 10.0 - 5, torch.ones(6))

    assert _confirmed(ask, masks, torch.tensor([1.0, 0.95])) == 1
    assert _confirmed(ask, masks, torch.tensor([1.0, 0.5])) == 0


def test_a_blank_picture_has_no_object_and_prompts_must_lie_on_the_photo(sam):
    blank = torch.full((60, 80, 3), 128, dtype=torch.uint8)
    assert not segment(sam, blank).any()
    with pytest.raises(InputError, match="inside the 80x60 photo"):
        segment(sam, blank, [(81, 5)])


def test_zoedepth_is_aligned_with_the_photo():
    shot = Scene(size=Size(480, 320), focal=460).shoot()
    depth = DepthModel()(torch.tensor(shot.image)).depth.numpy()
    assert depth.shape == shot.depth.shape
    assert stats.spearmanr(depth[::4, ::4].ravel(), shot.depth[::4, ::4].ravel())[0] > 0.5
    near = depth < np.quantile(depth[:160], shot.mask[:160].mean())
    assert iou(near[:160], shot.mask[:160]) > 0.8


def tiny_depth_anything(folder, kind):
    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        depth_estimation_type=kind,
        initializer_range=0.12,
    )
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(folder)
    transformers.DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(folder)


@pytest.mark.parametrize(("kind", "sign"), [("relative", -1), ("metric", 1)])
def test_a_folder_model_is_read_as_its_config_says(tmp_path, kind, sign):
    tiny_depth_anything(tmp_path, kind)
    raw = transformers.pipeline("depth-estimation", str(tmp_path))(Image.open(COFFEE))
    depth = DepthModel(tmp_path)(read_photo(COFFEE).image).depth
    pair = (
        values[::9, ::9].flatten().cpu() for values in (depth, raw["predicted_depth"].clamp_min(0))
    )
    assert sign * stats.spearmanr(*pair)[0] > 0.99


def test_wrong_incomplete_and_pickled_models_are_refused(tmp_path):
    tiny_depth_anything(tmp_path, "metric")
    with pytest.raises(InputError, match="type depth_anything"):
        Sam(tmp_path)
    file = tmp_path / "model.safetensors"
    weights = safetensors.torch.load(file.read_bytes())
    safetensors.torch.save_file(dict(list(weights.items())[1:]), file)
    with pytest.raises(InputError, match="lacks 1 of"):
        DepthModel(tmp_path)
    file.unlink()
    torch.save(weights, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="Cannot load"):
        DepthModel(tmp_path)
