"""The one reader of large models' weights: safe, strict, and a tensor at a time."""

import copy
import json
import math
import shutil
import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from .errors import InputError
from .files.access import reading, writing
from .files.pickles import read_tensors
from .kernels.fp8 import FP8, quantise
from .models.layers import Layer, slots

FORMAT, VERSION = "warphammer-weights", 1
SCALE = "_scale"  # after an fp8 weight's key
TYPES = {"F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16, "F8_E4M3": FP8}
NAMES = {dtype: name for name, dtype in TYPES.items()}

Storage = Literal["bf16", "fp8", "as stored"]
Reader = Callable[[str], Mapping[str, Tensor]]  # maps a safetensors file into memory
Progress = Callable[[int], object]  # told of each tensor; may raise to cancel


@dataclass(frozen=True)
class Entry:
    """Where a tensor is, under which `key` of its file's own, and what it is."""

    file: Path
    key: str
    shape: tuple[int, ...]
    dtype: str


class Checkpoint:
    """The headers of one or more files. `rename` respells their keys, or drops them with None."""

    def __init__(
        self, files: Collection[Path], name: str, rename: Callable[[str], str | None]
    ) -> None:
        self.name, self.files = name, sorted(files)
        self.entries: dict[str, Entry] = {}
        self.metadata: dict[str, str] = {}
        for file in files:
            with reading(file, "model file"):
                entries = self._safetensors_header(file) if _is_safetensors(file) else _listed(file)
                self.entries |= {key: each for each in entries if (key := rename(each.key))}

    def _safetensors_header(self, file: Path) -> Iterator[Entry]:
        with safetensors.safe_open(file, "numpy") as opened:
            self.metadata |= opened.metadata() or {}
            if self.metadata.get("format") == FORMAT and int(self.metadata["version"]) > VERSION:
                raise InputError("A later WarpHammer converted it. Update WarpHammer.")
            for key in opened.keys():  # noqa: SIM118 (not a dict)
                part = opened.get_slice(key)
                yield Entry(file, key, tuple(part.get_shape()), part.get_dtype())

    def under(self, prefix: str) -> "Checkpoint":
        """The tensors whose keys have that prefix, without it."""
        part = copy.copy(self)
        found = self.entries.items()
        part.entries = {key[len(prefix) :]: each for key, each in found if key.startswith(prefix)}
        return part

    def build[Model: nn.Module](
        self, kind: Callable[[Any], Model], dtype: torch.dtype, within: str = ""
    ) -> Model:
        """A network of stock layers, which `kind` makes from the tensors' shapes, and filled.

        Its linear and convolution layers `within` that prefix are in `dtype`; all else is float32.
        """
        try:
            with torch.device("meta"):
                network = kind({key: entry.shape for key, entry in self.entries.items()})
        except (LookupError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"'{self.name}' is incomplete, or another model ({error}).") from error
        state = network.state_dict()
        self.check({key: value.shape for key, value in state.items()})
        plan = dict.fromkeys(state, torch.float32)
        for name, layer in network.named_modules():
            if name.startswith(within) and isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
                plan |= {key: dtype for key, _ in layer.named_parameters(name)}
        tensors = self._tensors(plan, safetensors.torch.load_file, None)
        network.load_state_dict({key: tensor for key, tensor, _ in tensors}, assign=True)
        return network.eval().requires_grad_(False)

    def check(self, wanted: Mapping[str, tuple[int, ...]]) -> None:
        """Refuse anything but exactly these keys and shapes."""
        found = self.entries
        scales = {k + SCALE for k in wanted if k in found and found[k].dtype == "F8_E4M3"}
        faults = {
            "lacks": wanted.keys() - found.keys(),
            "has no place for": found.keys() - wanted.keys() - scales,
            "has the wrong shape in": {k for k in found if found[k].shape != wanted.get(k)}
            - scales,
            "has an unsupported number type in": {k for k in found if found[k].dtype not in TYPES},
            "has more than one scale for": {
                k for k in scales & found.keys() if math.prod(found[k].shape) != 1
            },
        }
        for fault, keys in faults.items():
            if keys:
                raise InputError(
                    f"'{self.name}' {fault} {len(keys)} tensors, such as {min(keys)}. It is "
                    "incomplete, or another model."
                )

    def load(
        self,
        network: nn.Module,
        storage: Storage,
        read: Reader = safetensors.torch.load_file,
        on_tensor: Progress | None = None,
    ) -> None:
        """Fill the network's layers. Tensors that need no cast stay mapped from their file."""
        plan = self._plan(network, storage)
        cast = [key for key, dtype in plan.items() if dtype != TYPES[self.entries[key].dtype]]
        needed = sum(math.prod(self.entries[key].shape) * plan[key].itemsize for key in cast)
        if needed > psutil.virtual_memory().available + psutil.swap_memory().free:
            raise InputError(
                f"Casting '{self.name}' needs {needed / 1e9:.0f} GB of free memory. Run Convert "
                "Model on it once, which needs little, and load the result."
            )
        places = {key: (layer, part) for key, layer, part in slots(network)}
        for key, tensor, scale in self._tensors(plan, read, on_tensor):
            layer, part = places[key]
            setattr(layer, part, nn.Parameter(tensor, False))
            if part == "weight":
                layer.scale = scale

    def convert(
        self,
        network: nn.Module,
        storage: Storage,
        path: Path,
        metadata: Mapping[str, str],
        read: Reader = safetensors.torch.load_file,
        on_tensor: Progress | None = None,
    ) -> None:
        """Write one file that `load` needs no cast for. safetensors itself cannot stream."""
        plan = self._plan(network, storage)
        layout = {key: (dtype, self.entries[key].shape) for key, dtype in plan.items()}
        layout |= {key + SCALE: (torch.float32, ()) for key in plan if plan[key] == FP8}
        header: dict[str, Any] = {
            "__metadata__": {**metadata, "format": FORMAT, "version": str(VERSION)}
        }
        end = 0
        for key, (dtype, shape) in sorted(layout.items(), key=lambda item: -item[1][0].itemsize):
            start, end = end, end + math.prod(shape) * dtype.itemsize
            header[key] = {"dtype": NAMES[dtype], "shape": shape, "data_offsets": (start, end)}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with writing(path) as scratch, scratch.open("wb") as file:
            if end > shutil.disk_usage(scratch.parent).free:
                raise InputError(f"'{path.name}' needs {end / 1e9:.0f} GB of free disk space.")
            base = file.write(struct.pack("<Q", len(text)) + text)
            for key, tensor, scale in self._tensors(plan, read, on_tensor):
                for name, values in ((key, tensor), (key + SCALE, torch.tensor(scale))):
                    if name in header:
                        file.seek(base + header[name]["data_offsets"][0])
                        file.write(values.flatten().view(torch.uint8).numpy().data)

    def _plan(self, network: nn.Module, storage: Storage) -> dict[str, torch.dtype]:
        self.check({key: getattr(layer, part).shape for key, layer, part in slots(network)})
        return {
            key: _stored_type(TYPES[self.entries[key].dtype], layer, part, storage)
            for key, layer, part in slots(network)
        }

    def _tensors(
        self, plan: Mapping[str, torch.dtype], read: Reader, on_tensor: Progress | None
    ) -> Iterator[tuple[str, Tensor, float]]:
        """Each tensor in its planned type, with its scale; one file is open at a time."""
        for file in self.files:
            with reading(file, "model file"):
                stored = read(str(file)) if _is_safetensors(file) else read_tensors(file)
            for key in (key for key in plan if self.entries[key].file == file):
                tensor, scale = stored[self.entries[key].key], 1.0
                if entry := self.entries.get(key + SCALE):
                    shard = stored if entry.file == file else read(str(entry.file))
                    scale = float(shard[entry.key])
                if tensor.dtype != plan[key]:
                    tensor = tensor if scale == 1 else tensor.float() * scale
                    tensor, scale = quantise(tensor) if plan[key] == FP8 else (tensor, 1.0)
                yield key, tensor.to(plan[key]).contiguous(), scale
                if on_tensor:
                    on_tensor(1)


def _stored_type(found: torch.dtype, layer: Layer, part: str, storage: Storage) -> torch.dtype:
    """No weight is made wider than its file has it, except to spare small layers fp8."""
    if layer.role == "bulk" and part == "weight" and (storage == "fp8" or found == FP8):
        return FP8
    keep = found.itemsize == 2 or layer.role == "exact" or storage == "as stored"
    return found if keep and found != FP8 else torch.bfloat16


def _is_safetensors(path: Path) -> bool:
    return path.suffix.lower() in (".safetensors", ".sft")


def _listed(file: Path) -> Iterator[Entry]:
    for key, tensor in read_tensors(file).items():
        yield Entry(file, key, tuple(tensor.shape), NAMES.get(tensor.dtype, str(tensor.dtype)))


def read_small(path: Path, what: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A whole safetensors or torch file, which is not kept open, and its metadata."""
    with reading(path, what):
        if not _is_safetensors(path):
            return {key: tensor.clone() for key, tensor in read_tensors(path).items()}, {}
        with safetensors.safe_open(path, "numpy") as opened:
            return safetensors.torch.load(path.read_bytes()), opened.metadata() or {}
