"""Helios's nodes inside a real ComfyUI server, on tiny checkpoints from disk."""

import time

import pytest
import tiny_models as tiny
import torch
from comfy_server import PromptError
from scenes import psnr

IMAGES, MASKS = tiny.clip(38)
VAE = "wan_2.1_vae.safetensors"


def helios(graph, name="Helios-Distilled", strength=1, **options):
    (model,) = graph.LoadHelios(model_name=name, **options)
    return graph.LoRALoader(helios=model, strength=strength)[0]


def sampled(graph, model=None, text="a cup", vae=VAE, **inputs):
    (prompt,) = graph.HeliosPrompt(clip=graph.add("ProbeText")[0], text=text)
    (vae,) = graph.add("VAELoader", vae_name=vae)
    inputs = {"steps": 1, "double_first": False} | inputs
    return graph.HeliosSampler(helios=model or helios(graph), prompt=prompt, vae=vae, **inputs)


def packed(graph, frames=5):
    return graph.PseudoHistoryPack(warp=IMAGES[:frames], mask=MASKS[:frames])[0]


def test_core_decodes_our_latents_to_our_frames_and_encodes_the_photo_alike(graph):
    images, latent, _ = sampled(graph, history=packed(graph, 38))
    (vae,) = graph.add("VAELoader", vae_name=VAE)
    (decoded,) = graph.add("VAEDecode", samples=latent, vae=vae)
    (encoded,) = graph.add("VAEEncode", pixels=IMAGES[:1], vae=vae)
    images, latent, decoded, encoded = graph.values(images, latent, decoded, encoded)
    assert images.shape == (38, 64, 128, 3)
    assert psnr(images * 255, decoded[:38] * 255) > 35
    first, truth = latent["samples"][:1, :, :1], encoded["samples"]
    assert (first - truth).norm() < 0.03 * truth.norm()


def test_seed_text_and_lora_matter_and_a_typed_trigger_does_not(graph):
    history, model = packed(graph), helios(graph)
    changes = [{}, {"text": " camctl23x.  a\ncup"}, {"seed": 1}, {"text": "a dog"}]
    links = [sampled(graph, model, history=history, **change)[0] for change in changes]
    links.append(sampled(graph, helios(graph, strength=0), history=history)[0])
    first, *others = graph.values(*links)
    assert [torch.equal(first, each) for each in others] == [True, False, False, False]


def test_plain_video_from_an_odd_portrait(graph):
    images, _, fps = graph.values(*sampled(graph, image=torch.rand(1, 301, 173, 4), frames=2))
    assert (images.shape, fps) == ((2, 640, 384, 3), 16)


def test_a_converted_file_loads_and_equals_the_cast_folder(graph, server):
    graph.ConvertModel(model_name="Helios-Distilled", precision="fp8")
    server.run(graph.nodes)
    graph.nodes.clear()
    models = (
        helios(graph, "Helios-Distilled-fp8.safetensors"),
        helios(graph, precision="fp8 storage"),
    )
    history = packed(graph)
    assert torch.equal(*graph.values(*(sampled(graph, m, history=history)[0] for m in models)))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [({"vae": "pixel_space", "image": IMAGES[:1]}, "not Wan 2.1's VAE"), ({}, "Connect a history")],
)
def test_mistakes_are_named(graph, inputs, cause):
    with pytest.raises(PromptError, match=cause):
        graph.values(sampled(graph, **inputs)[0])


def test_after_a_cancel_or_running_out_of_memory_the_next_prompt_is_right(graph, server):
    def result(frames=5, fault=False, **inputs):
        graph.nodes.clear()
        model = graph.add("ProbeFault", helios=helios(graph))[0] if fault else None
        return sampled(graph, model, image=IMAGES[:1], frames=frames, **inputs)[0]

    (truth,) = graph.values(result())
    with pytest.raises(PromptError, match="OutOfMemory"):
        graph.values(result(fault=True))
    graph.add("PreviewImage", images=result(3000, steps=20))
    prompt = server.queue(graph.nodes)
    while not server.call(f"/history/{prompt}"):
        time.sleep(2)
        server.call("/interrupt", {})
    assert server.wait(prompt)["status"]["messages"][-1][0] == "execution_interrupted"
    assert torch.equal(*graph.values(result()), truth)
