"""The orbit benchmark, against a real server."""

import subprocess
import sys

import trimesh
from comfy_server import PACK


def test_it_ranks_a_prior_above_none_and_resumes(server, tmp_path):
    (tmp_path / "meshes").mkdir()
    trimesh.creation.box([2, 3, 1.5]).export(tmp_path / "meshes" / "box.ply")
    workflows = [
        PACK / f"benchmarks/workflows/draft_{name}.json" for name in ("no_prior", "inflated")
    ]
    command = [sys.executable, PACK / "benchmarks" / "synview.py", "meshes", "results", *workflows]
    command += ["--server", server.url, "--size", "160", "128", "--frames", "2"]

    def table():
        return subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()

    first, prompts = table(), len(server.call("/history"))
    none, inflated = (float(row.split("|")[3]) for row in first[2:])
    assert inflated > none + 3
    assert table() == first and len(server.call("/history")) == prompts
