"""Runs the command under test, in a folder of each test's own."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


class Command:
    path = Path(os.environ.get("ULNA", ROOT / "build" / "ulna")).resolve()

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert done.returncode == status, done.stderr
        return done

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def output(self, model, *arguments):
        """The first output of `ulna run`."""
        self("run", model, *arguments, "-o", "out")
        return np.load("out/output_0.npy")

    def refusal(self, *arguments, status=1):
        done = self(*arguments, status=status)
        assert done.stderr.startswith("ulna: ")
        return done.stderr


@pytest.fixture
def ulna(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()
