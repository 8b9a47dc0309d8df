"""Reading and converting Helios's files, and its LoRAs'."""

import io
import json
import math
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import tiny_models as tiny
import torch
from safetensors.torch import load_file, save_file

from warphammer.checkpoints import read_small
from warphammer.cli import main
from warphammer.errors import InputError
from warphammer.files.pickles import read_legacy
from warphammer.models.gen3c import weights as gen3c
from warphammer.models.helios.lora import load_lora
from warphammer.models.helios.network import Helios, Shape
from warphammer.models.helios.weights import open_helios
from warphammer.models.layers import slots

WEIGHTS, LORA = tiny.helios_weights(), tiny.lora_weights()


def loaded(path, storage="as stored"):
    source = open_helios(path)
    source.checkpoint.load(network := Helios(source.shape), storage)
    return network


def values(network):
    return {
        key: getattr(layer, part).float() * (layer.scale if part == "weight" else 1)
        for key, layer, part in slots(network)
    }


def saved(folder, state, name="model.safetensors", **metadata):
    save_file(state, folder / name, metadata)
    return folder / name


def respelt(state, *pairs, prefix=""):
    for old, new in pairs:
        state = {key.replace(old, new): value for key, value in state.items()}
    return {prefix + key: value for key, value in state.items()}


def test_every_real_key_and_shape_has_its_place():
    shapes = tiny.helios_shapes(40, 5120, 13824, 4096)
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == (1101, 14_312_427_584)
    assert {k: getattr(layer, part).shape for k, layer, part in slots(Helios(Shape()))} == shapes


def test_the_folder_and_every_spelling_load_the_same(tmp_path):
    port = respelt(
        WEIGHTS,
        ("condition_embedder.time_proj", "time_projection.1"),
        ("embedder.linear_1", "embedding.0"),
        ("embedder.linear_2", "embedding.2"),
        ("condition_embedder.", ""),
        ("net.0.proj", "0"),
        ("net.2", "2"),
        prefix="model.diffusion_model.",
    )
    for path in (
        tiny.write_folder(tmp_path / "Hélios 太陽", WEIGHTS),
        saved(tmp_path, port, "port.safetensors"),
        saved(tmp_path, respelt(WEIGHTS, ("norm_out.", "")), "older.safetensors"),
    ):
        torch.testing.assert_close(values(loaded(path)), WEIGHTS, rtol=0, atol=0)


@pytest.mark.parametrize(("precision", "error"), [("bf16", 0.003), ("fp8", 0.04)])
def test_a_conversion_equals_a_cast_and_keeps_the_schedule(tmp_path, capsys, precision, error):
    config = tiny.SCHEDULER | {"time_shift_type": "exponential"}
    folder, file = tiny.write_folder(tmp_path / "in", WEIGHTS, config), tmp_path / "a.safetensors"
    command = ["convert", str(folder), "-o", str(file), "--precision", precision]
    assert main(command) == 0
    converted = values(loaded(file, "bf16"))
    torch.testing.assert_close(converted, values(loaded(folder, precision)), rtol=0, atol=0)
    assert all((converted[k] - v).norm() <= error * v.norm() for k, v in WEIGHTS.items())
    assert open_helios(file).schedule.time_shift_type == "exponential"
    assert load_file(file)["blocks.0.norm2.weight"].dtype == torch.float32

    before = file.read_bytes()
    assert main(command) == 1
    assert "there already" in capsys.readouterr().err
    assert file.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scheduler_config_saved_by_notepad_is_obeyed(tmp_path, encoding):
    folder = tiny.write_folder(tmp_path, WEIGHTS)
    text = json.dumps(tiny.SCHEDULER | {"shift": 2}, indent=1).replace("\n", "\r\n")
    (folder / "scheduler" / "scheduler_config.json").write_bytes(text.encode(encoding))
    assert open_helios(folder).schedule.shift == 2


def test_faulty_models_are_named(tmp_path):
    folder = tiny.write_folder(tmp_path / "in", WEIGHTS)
    shard = sorted(folder.glob("*/*.safetensors"))[1]
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"00002-of-00003.*truncated"):
        loaded(folder)
    shard.unlink()
    with pytest.raises(InputError, match=r"lacks .*00002-of-00003"):
        loaded(folder)
    with pytest.raises(InputError, match="Use Helios-Distilled"):
        loaded(tiny.write_folder(tmp_path / "base", WEIGHTS, {"scheduler_type": "unipc"}))
    for cause, state in {
        "lacks 1 tensors": {k: v for k, v in WEIGHTS.items() if k != "proj_out.bias"},
        "no place for": WEIGHTS | {"extra": torch.ones(1)},
        "wrong shape": WEIGHTS | {"proj_out.bias": torch.ones(1)},
        "amplifies": WEIGHTS | {"blocks.0.attn1.history_key_scale": torch.ones(1)},
        "not a whole Helios": LORA,
    }.items():
        with pytest.raises(InputError, match=cause):
            loaded(saved(tmp_path, state))
    with pytest.raises(InputError, match="Update WarpHammer"):
        loaded(saved(tmp_path, WEIGHTS, format="warphammer-weights", version="2"))


def updates(path):
    lora = load_lora(path, Helios(Shape(**tiny.TINY)))
    parts = zip(lora.names, lora.scales, lora.downs, lora.ups, strict=True)
    return {name: scale * up.weight @ down.weight for name, scale, down, up in parts}


def test_every_lora_spelling_gives_the_same_update(tmp_path):
    names = {key.removesuffix(".lora_A.weight") for key in LORA if "lora_A" in key}
    truth = {name: LORA[f"{name}.lora_B.weight"] @ LORA[f"{name}.lora_A.weight"] for name in names}
    halved = {key: value / (1 + ("lora_A" in key)) for key, value in LORA.items()}
    kohya = respelt(
        halved | {f"{name}.alpha": torch.tensor(8.0) for name in names},
        *[(".", "_"), ("_alpha", ".alpha")],
        *[("_lora_A_", ".lora_down."), ("_lora_B_", ".lora_up.")],
        prefix="lora_unet_",
    )
    torch.save({"peft": LORA, "extra_state": {}}, tmp_path / "trainer.pt")
    torch.testing.assert_close(updates(tmp_path / "trainer.pt"), truth)
    for state in (
        respelt(LORA, prefix="transformer."),
        respelt(LORA, ("lora_A", "lora_down"), ("lora_B", "lora_up"), prefix="diffusion_model."),
        respelt(LORA, (".weight", ".default.weight"), prefix="base_model.model."),
        kohya,
    ):
        torch.testing.assert_close(updates(saved(tmp_path, state)), truth)
    settings = json.dumps({"transformer.lora_alpha": 8})
    torch.testing.assert_close(
        updates(saved(tmp_path, halved, lora_adapter_metadata=settings)), truth
    )


def test_a_lora_that_does_not_fit_is_an_error(tmp_path):
    first = next(iter(LORA))
    for cause, state in {
        "Nothing in": respelt(LORA, ("attn1", "self_attn")),
        "only in part: 8 of its 16": respelt(LORA, ("blocks.1", "blocks.7")),
        "lacks one of its two": {k: v for k, v in LORA.items() if k != first},
        "another size": LORA | {first: torch.ones(4, 100)},
    }.items():
        with pytest.raises(InputError, match=cause):
            updates(saved(tmp_path, state))


def test_a_file_from_before_archives_may_hold_only_tensors(tmp_path):
    file, state = tmp_path / "old.pth", {"a": torch.arange(6.0).view(2, 3)}
    torch.save(state, file, _use_new_zipfile_serialization=False)
    assert torch.equal(read_legacy(file)["a"], state["a"])
    torch.save(state | {"b": print}, file, _use_new_zipfile_serialization=False)
    with pytest.raises(pickle.UnpicklingError, match="print"):
        read_legacy(file)


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"peft": LORA, "extra_state": Trap()}, tmp_path / "lora.pt")
    assert len(updates(tmp_path / "lora.pt")) == 8
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("seed", range(5))
def test_torch_archives_read_as_torch_reads_them(tmp_path, seed):
    base = tiny.draw(str(seed), 6, 5, 4)
    content = {
        "view": base[seed:, 1:].permute(2, 0, 1),
        "list": [base.bfloat16(), torch.nn.Parameter(base.half()), base.long()[:0]],
        "module": torch.nn.BatchNorm1d(3 + seed).state_dict(),
        "other": [Path("x"), io.BytesIO(b"x"), np.float32(2), {1, 2}, None],
    }
    content["loop"] = content
    torch.save(content, path := tmp_path / "a.pt")
    truth = {"view": content["view"]} | {f"list.{n}": t for n, t in enumerate(content["list"])}
    truth |= {f"module.{key}": value for key, value in content["module"].items()}
    torch.testing.assert_close(read_small(path, "file")[0], truth, rtol=0, atol=0)
    path.write_bytes(path.read_bytes()[: -100 - 300 * seed])
    with pytest.raises(InputError, match="truncated"):
        read_small(path, "file")


def test_every_real_gen3c_key_and_shape_has_its_place(tmp_path):
    shapes, network = tiny.gen3c_shapes(28, 4096), gen3c.skeleton(gen3c.Shape())
    assert len(shapes) == 570
    assert {key: layer.weight.shape for key, layer, _ in slots(network)} == shapes
    plain_cosmos = tiny.gen3c_weights() | {gen3c.SIGNATURE: torch.ones(256, 72)}
    with pytest.raises(InputError, match="another Cosmos model"):
        gen3c.open_gen3c(saved(tmp_path, plain_cosmos))
