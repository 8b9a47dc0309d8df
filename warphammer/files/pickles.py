"""The tensors in torch's .pt, .ckpt and .jit archives, read without running anything in them.

torch's own safe loader refuses TorchScript, and any file that holds a trainer's objects beside its
weights. Here every class and function that a pickle names, but for a tensor's, is an inert dummy.
"""

import mmap
import pickle
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
LEGACY_NAMES = {
    "collections.OrderedDict",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
}


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Every tensor under its dotted place in the file, mapped into memory and not yet read."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as stream:
            content = _Unpickler(stream, archive, root, memory).load()
    return dict(_flattened(content, "", set()))


def read_legacy(path: Path) -> dict[str, Tensor]:
    """A plain state dict from before torch's archives. Any other object in it is refused."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in LEGACY_NAMES:
                raise pickle.UnpicklingError(f"it names {module}.{name}")
            return super().find_class(module, name)

    strict = SimpleNamespace(__name__=__name__, Unpickler=Unpickler)
    strict.load = lambda file, **options: Unpickler(file, **options).load()
    return dict(torch.load(path, "cpu", strict, weights_only=False))


class _Inert(dict[Any, Any]):
    """Stands for any object, and keeps the attributes that it is given."""

    def __new__(cls, *_: Any, **__: Any) -> "_Inert":
        return super().__new__(cls)

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.update(state if isinstance(state, dict) else {})

    def extend(self, _: Any) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: Any, archive: zipfile.ZipFile, root: str, memory: mmap.mmap) -> None:
        super().__init__(stream)
        self.archive, self.root, self.memory = archive, root, memory

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda flat, start, shape, strides, *_: flat.as_strided(shape, strides, start)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return STORAGES[name] if module == "torch" and name in STORAGES else _Inert

    def persistent_load(self, saved: Any) -> Tensor:
        _, dtype, key, _, count = saved
        dtype = dtype if isinstance(dtype, torch.dtype) else torch.uint8
        if count == 0:
            return torch.empty(0, dtype=dtype)
        entry = self.archive.getinfo(f"{self.root}/data/{key}")
        if entry.compress_type != zipfile.ZIP_STORED or count * dtype.itemsize > entry.file_size:
            raise ValueError("a tensor is compressed or cut short")
        lengths = struct.unpack_from("<HH", self.memory, entry.header_offset + 26)  # name, padding
        start = entry.header_offset + 30 + sum(lengths)
        return torch.frombuffer(self.memory, dtype=dtype, count=count, offset=start)


def _flattened(value: Any, place: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield place.removeprefix("."), value
    elif isinstance(value, dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(item, f"{place}.{key}", seen)
