"""What the speed benchmarks share: a clock, the pack inside a host, and random weights."""

import argparse
import importlib
import statistics
import sys
import time
import types
from pathlib import Path

import torch

PACK = Path(__file__).resolve().parents[1]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def machine():
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU"
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def peak():
    """GB of the card's memory, weights included."""
    return torch.cuda.max_memory_allocated() / 1e9 if DEVICE.type == "cuda" else 0.0


def clock():
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def arguments(description, *peers):
    """The speed benchmarks' options: the host, each peer's checkout, and the size."""
    parser = argparse.ArgumentParser(description=description)
    for name in ("comfyui", *peers):
        parser.add_argument(f"--{name}", type=Path, required=True, metavar="CHECKOUT")
    parser.add_argument("--tiny", action="store_true", help="a rehearsal that fits a CPU")
    parser.add_argument("--repeats", type=int, default=1)
    return parser.parse_args()


class Table:
    """Times each case and prints it against the first."""

    def __init__(self, title, repeats):
        self.repeats, self.baseline = repeats, None
        print(f"{machine()}; {title}", flush=True)

    def time(self, label, work, repeats=None):
        """Prints the first call, the median of the later ones, and GB beyond what was held."""
        seconds, working, result = [], 0.0, None
        for _ in range(1 + (self.repeats if repeats is None else repeats)):
            del result
            if DEVICE.type == "cuda":
                torch.cuda.reset_peak_memory_stats()
            start = clock()
            result = work()
            seconds.append(clock() - start)
            if DEVICE.type == "cuda":
                working = peak() - torch.cuda.memory_allocated() / 1e9
        median = statistics.median(seconds[1:] or seconds)
        self.baseline = self.baseline or median
        self.seconds = median
        print(
            f"{label:44} first {seconds[0]:7.3f} s, then {median:7.3f} s "
            f"{self.baseline / median:6.2f}x  {working:.1f} GB, peak {peak():.1f}",
            flush=True,
        )
        return result


def hosted(comfyui):
    """A function that imports the pack's modules, by dotted name, inside that ComfyUI."""
    sys.path.insert(0, str(comfyui))
    importlib.import_module("comfy.cli_args").args.cpu = DEVICE.type == "cpu"
    pack = types.ModuleType("pack")
    pack.__path__ = [str(PACK)]
    sys.modules["pack"] = pack
    return lambda name: importlib.import_module(f"pack.{name}")


def random_tensor(key, shape, dtype):
    """Of the spread that keeps a deep network's activations in range."""
    values = torch.empty(shape, device=DEVICE, dtype=dtype)
    if key.endswith("gamma") or (len(shape) == 1 and key.endswith("weight")):
        return values.normal_(1, 0.1)
    wide = len(shape) > 1 and key.endswith("weight")
    return values.normal_(0, values[0].numel() ** -0.5 if wide else 0.02)


def random_state(module, dtype):
    return {k: random_tensor(k, each.shape, dtype) for k, each in module.named_parameters()}


def relative_error(ours, truth):
    return f"{float((ours.float() - truth.float()).norm() / truth.float().norm()):.2%}"
