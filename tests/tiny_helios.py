"""The library's Helios sampler on the tiny checkpoints."""

import tiny_models as tiny
import torch
from safetensors.torch import save_file

from warphammer import kernels
from warphammer.models.helios.lora import Mounted, load_lora
from warphammer.models.helios.network import Helios
from warphammer.models.helios.sampler import Sampler
from warphammer.models.helios.weights import open_helios
from warphammer.models.layers import Compute
from warphammer.models.wan_vae import WanCodec
from warphammer.tensors import CPU


def write(folder):
    root = tiny.write_folder(folder, tiny.helios_weights())
    save_file(tiny.lora_weights(), root / "lora.safetensors")
    return root


def build(folder, device=CPU, storage="as stored", dtype=torch.float32, **options):
    source = open_helios(folder)
    network, vae = Helios(source.shape), tiny.vae_weights()
    source.checkpoint.load(network, storage)
    lora = Mounted(load_lora(folder / "lora.safetensors", network).to(device))

    def fetch(prefixes, _):
        return ((key, value.to(device)) for key, value in vae.items() if key.startswith(prefixes))

    run = Compute(device, dtype, kernels.fastest(device), **options)
    codec = WanCodec(fetch, *tiny.latent_statistics(), run.kernels)
    return Sampler(network.to(device), source.schedule, run, codec, [lora])
