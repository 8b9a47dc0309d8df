"""Sets up .venv and runs the tests in it; arguments go to pytest. Needs only Python."""

import os
import re
import shutil
import subprocess
import sys

from host_path import PACK, find_host

PYTHON = PACK / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(*arguments):
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *arguments], cwd=PACK, check=True)


if __name__ == "__main__":
    if not PYTHON.exists():
        version = (PACK / ".python-version").read_text(encoding="utf-8").strip()
        python = shutil.which(f"python{version}") or sys.executable
        subprocess.run([python, "-m", "venv", ".venv"], cwd=PACK, check=True)
    install("--editable", ".[test]")
    if host := find_host():
        # The host runs without its own templates and its GLSL library. It imports torchaudio,
        # whose pin would replace torch.
        left_out = re.compile(r"#|$|torchaudio|comfyui-workflow-templates|comfy-angle")
        lines = (host / "requirements.txt").read_text(encoding="utf-8").splitlines()
        install(*(line for line in lines if not left_out.match(line)))
        install("--no-deps", "torchaudio")
    # The tensors are small, so two processes beat two threads; and glibc is told to keep its pages.
    threads = str(max(1, (os.cpu_count() or 2) // 2))
    tuning = {"OMP_NUM_THREADS": threads, "MALLOC_MMAP_MAX_": "0", "MALLOC_TOP_PAD_": str(2**28)}
    command = [PYTHON, "-m", "pytest", "-n", "2", "--dist", "loadgroup", *sys.argv[1:]]
    sys.exit(subprocess.run(command, cwd=PACK, env=tuning | os.environ).returncode)
