"""VGGT against the authors' code, and its ViT against transformers': see fixtures/README.md."""

from pathlib import Path

import pytest
import tiny_geometry as tiny
import torch
from safetensors.torch import load_file, save_file
from tiny_models import randomised

from warphammer.errors import InputError
from warphammer.geometry.cameras import unproject
from warphammer.models.vggt.network import VGGT, load_vggt
from warphammer.models.vit import MEAN, STD, Dino

TRUTH = load_file(Path(__file__).with_name("fixtures") / "vggt.safetensors")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("vggt") / "model.pt"
    torch.save(tiny.vggt_weights() | {"track_head.unused": torch.ones(1)}, path)
    return path


def test_every_needed_key_and_shape_has_its_place():
    shapes = tiny.vggt_shapes(**tiny.REAL_VGGT)
    assert len(shapes) == 1210 + 69 + 62
    with torch.device("meta"):
        assert {key: each.shape for key, each in VGGT(shapes).state_dict().items()} == shapes


@pytest.mark.parametrize(
    ("name", "size", "step"), [("wide", (3, 70, 98), 11), ("square", (2, 518, 518), 401)]
)
def test_cameras_depth_and_confidence_equal_the_authors(file, name, size, step):
    survey = load_vggt(file, torch.float32)(tiny.vggt_images(*size))
    views = zip(survey.depth, survey.intrinsics, survey.poses, strict=True)
    points = torch.stack([unproject(d, k) @ pose[:3, :3].T + pose[:3, 3] for d, k, pose in views])
    for part, ours in {
        "extrinsics": survey.poses.inverse()[:, :3],
        "depth": survey.depth.flatten()[::step],
        "confidence": survey.confidence.flatten()[::step],
        "points": points.view(-1, 3)[:: 3 * step],
    }.items():
        assert (ours - TRUTH[f"{name}.{part}"]).abs().max() < 1e-4, part
    focal = TRUTH[f"{name}.intrinsics"][:, :2, :2]
    torch.testing.assert_close(survey.intrinsics[:, :2, :2], focal, rtol=1e-4, atol=0)


def test_half_precision_stays_close(file, device):
    survey = load_vggt(file, torch.bfloat16).to(device)(tiny.vggt_images())
    assert (survey.depth.flatten()[::11] - TRUTH["wide.depth"]).abs().max() < 0.01


def test_the_vit_equals_transformers(tmp_path):
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

    state, ours = randomised(tiny.dino_shapes(128, 2)), Dino(128, 2)
    ours.load_state_dict(state)
    published = {}
    for key, value in state.items():
        for old, new in (
            ("blocks", "encoder.layer"),
            ("attn.proj", "attention.output.dense"),
            ("ls1.gamma", "layer_scale1.lambda1"),
            ("ls2.gamma", "layer_scale2.lambda1"),
            ("pos_embed", "position_embeddings"),
            ("patch_embed.proj", "patch_embeddings.projection"),
        ):
            key = key.replace(old, new)
        key = key if key.startswith("encoder") else f"embeddings.{key}"
        if "qkv" not in key:
            published[key.replace("embeddings.norm", "layernorm")] = value
        for name, part in zip(
            ("query", "key", "value") * ("qkv" in key), value.chunk(3), strict=False
        ):
            published[key.replace("attn.qkv", f"attention.attention.{name}")] = part.clone()
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    Dinov2WithRegistersConfig(**sizes, image_size=518, patch_size=14).save_pretrained(tmp_path)
    save_file(published, tmp_path / "model.safetensors", {"format": "pt"})
    images = tiny.vggt_images().permute(0, 3, 1, 2)
    mean, std = torch.tensor([MEAN, STD])[..., None, None]
    theirs = Dinov2WithRegistersModel.from_pretrained(tmp_path)((images - mean) / std)
    torch.testing.assert_close(ours.norm(ours(images)), theirs.last_hidden_state, atol=1e-4, rtol=0)


def test_another_model_is_named(tmp_path):
    save_file({"x": torch.ones(1)}, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="is not VGGT"):
        load_vggt(tmp_path / "a.safetensors", torch.float32)
