"""Imports the package from the build folder that holds the command under test."""

import os
import sys
from pathlib import Path

BUILD = Path(os.environ.get("ULNA", Path(__file__).parents[2] / "build" / "ulna")).resolve().parent
sys.path.insert(0, str(BUILD / "python"))
