"""Runs the ulna command on the files that these tests write."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ULNA = Path(os.environ.get("ULNA", Path(__file__).parents[2] / "build" / "ulna")).resolve()


class Tool:
    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [ULNA, *arguments], capture_output=True, text=True, timeout=60, check=False, **options
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def outputs(self, path, inputs, *flags):
        for index, value in enumerate(inputs):
            np.save(f"{index}.npy", value)
            flags += ("-i", f"{index}.npy")
        self("run", path, "-o", "out", *flags)
        return [np.load(each) for each in sorted(Path("out").glob("*.npy"))]

    def run(self, network):
        Path("model.armnn").write_bytes(bytes(network))
        return self.outputs("model.armnn", network.values)

    def refusal(self, content):
        Path("bad").write_bytes(bytes(content))
        return self("info", "bad", status=1)


@pytest.fixture
def tool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Tool()
