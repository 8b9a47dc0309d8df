"""GEN3C inside a real ComfyUI server, against the authors' code: see fixtures/README.md."""

import pytest
import tiny_models as tiny
import torch
from comfy_server import PACK, PromptError
from safetensors.torch import load_file, save_file

TRUTH = load_file(PACK / "tests" / "fixtures" / "gen3c.safetensors")
LIMIT = 0.15 if torch.cuda.is_available() else 1e-5  # the host computes in bfloat16 on a GPU
TRUCK = {"move": "truck", "move.distance": 0.3, "move.follow": True}


def rendered(graph, frames=17, width=48):
    image = tiny.clip(1, 48, 32)[0]
    (cache,) = graph.DepthLift(image=image, depth=torch.ones(1, 32, 48), depth_kind="metric")
    cameras = graph.CameraPath(cache=cache, frames=frames, **TRUCK)[0]
    return graph.RenderWarp(cache=cache, cameras=cameras, width=width, height=32)[0]


def case(graph, name):
    """One buffer and no text, or two buffers and two texts."""
    layers, inputs = tiny.gen3c_layers(), {"vae": graph.LoadGEN3CTokenizer()[0]}
    if name == "one":
        del layers["aux"]
    else:
        for side, text in (("positive", "plain"), ("negative", "negative")):
            inputs[side] = {"list": [[tiny.prompt(text)[None, :, :1024], {}]]}
    return inputs | {"warp": graph.add("ProbeLayers", warp=rendered(graph), layers=layers)[0]}


def gen3c(graph, name="model.pt", **options):
    return graph.LoadGEN3C(model_name=name, **options)[0]


def core(graph, model, positive, negative, latent, steps=35, cfg=2):
    recipe = {"sampler_name": "euler", "scheduler": "karras", "seed": 7, "steps": steps, "cfg": cfg}
    conditions = {"positive": positive, "negative": negative, "latent_image": latent}
    return graph.add("KSampler", model=model, **conditions, **recipe)[0]


def error(ours, name):
    return float((ours - TRUTH[name]).abs().max())


@pytest.mark.parametrize("name", ["one", "two"])
def test_channels_network_and_loop_equal_the_authors(graph, name):
    """This also holds the four traps: cfg 2, a zeroed negative, encoded masks and sigma_min."""
    model, calls = graph.add("ProbeCalls", model=gen3c(graph))
    images, latent, _ = graph.GEN3CSampler(model=model, seed=7, **case(graph, name))
    images, latent, calls = graph.values(images, latent, calls)
    first = sorted(calls[:2], key=lambda call: -float(call[0][:, 17:].abs().sum()))
    inputs, _, outputs = (torch.cat(each) for each in zip(*first, strict=True))
    assert error(inputs, f"{name}.inputs") < LIMIT
    assert error(outputs, f"{name}.outputs") < LIMIT
    assert error(torch.cat([call[1] for call in calls[::2]]), "times") < 1e-5
    assert error(latent["samples"], f"{name}.latent") < LIMIT
    assert error(images.flatten()[::41], f"{name}.frames") < max(LIMIT, 1e-4)


def test_cores_sampler_gives_the_same_and_the_fixture_catches_cfg_1(graph):
    model, given = gen3c(graph), graph.GEN3CConditioning(**case(graph, "two"))
    right, wrong = graph.values(*(core(graph, model, *given, cfg=cfg) for cfg in (2, 1)))
    assert error(right["samples"], "two.latent") < LIMIT
    assert error(wrong["samples"], "two.latent") > 0.3


def test_a_negative_made_from_the_positive_has_no_warp(graph):
    positive, _, latent = graph.GEN3CConditioning(**case(graph, "one"))
    (negative,) = graph.add("ConditioningZeroOut", conditioning=positive)
    (result,) = graph.values(core(graph, gen3c(graph), positive, negative, latent))
    assert error(result["samples"], "one.latent") < LIMIT


def test_cores_lora_loader_acts_on_every_precision_and_on_a_conversion(graph, server):
    merged, lora, models = tiny.gen3c_weights(), {}, server.base / "models"
    for key in [key for key in merged if key.endswith(("to_v.0.weight", "layer1.weight"))]:
        up, down = tiny.draw(key, len(merged[key]), 4), tiny.draw("down", 4, merged[key].shape[1])
        name = f"diffusion_model.{key.removesuffix('.weight')}"
        lora |= {f"{name}.lora_up.weight": 0.03 * up, f"{name}.lora_down.weight": down}
        merged[key] = merged[key] + 0.03 * up @ down
    save_file(lora, models / "loras" / "z_gen3c.safetensors")
    save_file(merged, models / "diffusion_models" / "merged.safetensors")
    graph.ConvertModel(model_name="model.pt", precision="fp8")
    server.run(graph.nodes)
    graph.nodes.clear()

    bases = [gen3c(graph), gen3c(graph, "GEN3C-fp8.safetensors")]
    bases += [gen3c(graph, precision="fp8 matmul")] if torch.cuda.is_available() else []
    chosen = [gen3c(graph, "merged.safetensors"), bases[0]] + [
        graph.add("LoraLoaderModelOnly", model=base, lora_name="z_gen3c.safetensors")[0]
        for base in bases
    ]
    given = graph.GEN3CConditioning(**case(graph, "two"))
    truth, *others = graph.values(*(core(graph, model, *given, steps=2) for model in chosen))
    without, *errors = ((each["samples"] - truth["samples"]).norm() for each in others)
    assert max(errors) < without / 4


def test_a_long_clip_chains_its_chunks_with_the_fast_preset(graph):
    model, calls = graph.add("ProbeCalls", model=gen3c(graph))
    (vae,), (depth,) = graph.LoadGEN3CTokenizer(), graph.LoadDepthModel()
    images, latent, _ = graph.GEN3CSampler(
        model=model,
        warp=rendered(graph, 129, 32),
        vae=vae,
        preset="fast (unproven)",
        depth_model=depth,
    )
    (joint,) = graph.add("ImageFromBatch", image=images, batch_index=120)
    (joint,) = graph.add("VAEEncode", pixels=joint, vae=vae)
    images, latent, joint, calls = graph.values(images, latent, joint, calls)
    assert (images.shape, len(calls)) == ((129, 32, 32, 3), 2 * 30)
    torch.testing.assert_close(latent["samples"][1:, :, :1], joint["samples"], atol=1e-4, rtol=0)


def test_mistakes_are_named_before_sampling(graph):
    def conditioned(frames=17, width=48, **inputs):
        inputs = {"vae": graph.LoadGEN3CTokenizer()[0]} | inputs
        return graph.GEN3CConditioning(warp=rendered(graph, frames, width), **inputs)[2]

    def text(width):
        return {"list": [[torch.zeros(1, 512, width), {}]]}

    def wan_vae():
        return graph.add("VAELoader", vae_name="wan_2.1_vae.safetensors")[0]

    for cause, build in {
        "needs a warp": lambda: core(graph, gen3c(graph), text(1024), text(1024), conditioned()),
        "is not GEN3C. Choose": lambda: gen3c(graph, "wan2.1_vace_1.3B_fp16.safetensors"),
        "not GEN3C's VAE": lambda: conditioned(vae=wan_vae()),
        "GEN3C's text encoder": lambda: conditioned(positive=text(4096)),
        r"8n \+ 1, such as 25": lambda: conditioned(frames=20),
        "multiples of 16": lambda: conditioned(width=40),
        "use GEN3C Sampler": lambda: conditioned(frames=129),
    }.items():
        graph.nodes.clear()
        with pytest.raises(PromptError, match=cause):
            graph.values(build())
