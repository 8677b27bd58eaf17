"""Runs randomly damaged copies of models through the command, within 2 GB of memory.

A model's inputs are the arrays input_0, input_1 and so on of a .npz file of the same name; one of
them is sometimes damaged instead. A model with none is run on the inputs of `ulna bench`. Each copy
must give a result or a refusal. One that does not is kept, with its command.
"""

import argparse
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FORMATS = {".tflite", ".onnx", ".armnn", ".ulna"}
CAP_MEGABYTES = 2048
RUN_SECONDS = 2
PROCESSOR_SECONDS = 60  # Unlike time on the clock, this does not depend on the machine's load.
EDGES = [0, 1, 2, 3, 127, 128, 255, 2**15, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1]


def choose_place(content: bytearray, draw: random.Random) -> int:
    """Prefers names and small numbers to weights, which may be anything."""
    places = [draw.randrange(len(content)) for _ in range(1 + len(content) // 4096)]
    return max(places, key=lambda at: sum(byte < 128 for byte in content[at : at + 32]))


def damage(original: bytes, draw: random.Random) -> bytes:
    content = bytearray(original)
    for _ in range(draw.choice([1, 1, 1, 2, 3, 8])):
        if not content:
            break
        at = choose_place(content, draw)
        length = draw.randint(1, 16)
        match draw.randrange(16):
            case 0:
                del content[at:]
            case 1:
                content[at : at + length] = draw.randbytes(draw.randint(0, 16))
            case 2:
                source = choose_place(content, draw)
                content[at : at + length] = content[source : source + length]
            case 3 | 4 | 5 | 6:
                content[at] ^= 1 << draw.randrange(8)
            case 7 | 8 | 9:
                content[at] = draw.randrange(256)
            case _:
                width = draw.choice([1, 1, 4, 4, 8])
                at -= at % width
                content[at : at + width] = draw.choice(EDGES).to_bytes(8, "little")[:width]
    return bytes(content)


def files_of(model: Path) -> dict[str, bytes]:
    """The model first, and then its inputs in order."""
    files = {model.name: model.read_bytes()}
    if model.with_suffix(".npz").exists():
        with zipfile.ZipFile(model.with_suffix(".npz")) as arrays:
            while (name := f"input_{len(files) - 1}.npy") in arrays.namelist():
                files[name] = arrays.read(name)
    return files


def capped(ulna: Path) -> tuple[list[str], list[str]]:
    """What goes before and after the command's arguments."""
    limits = ["prlimit", f"--cpu={PROCESSOR_SECONDS}", "--core=0"]
    if b"__asan_init" not in ulna.read_bytes():
        return [*limits, f"--as={CAP_MEGABYTES << 20}", str(ulna)], []
    # The sanitizer reserves terabytes of addresses, so it watches the resident size instead.
    settings = [
        f"ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1:hard_rss_limit_mb={CAP_MEGABYTES}",
        "UBSAN_OPTIONS=exitcode=99:print_stacktrace=1",
    ]
    return [*limits, "env", *settings, str(ulna)], ["-O", f"max_memory={CAP_MEGABYTES // 2}M"]


def try_copy(models: list[Path], seed: int, cap: tuple[list[str], list[str]]) -> str:
    draw = random.Random(seed)
    files = files_of(draw.choice(models))
    model, *inputs = files
    victim = draw.choice(inputs) if inputs and draw.random() < 0.1 else model
    files[victim] = damage(files[victim], draw)
    folder = Path(tempfile.mkdtemp(prefix=f"ulna-damage-{seed}-"))
    for name, content in files.items():
        (folder / name).write_bytes(content)

    action = ["run", model, *inputs] if inputs else ["bench", model, "--seconds", "0.01"]
    backends = draw.choice(["cpu,ref", "cpu,ref", "cpu,ref", "ref"])
    flags = ["-b", backends, "-t", "1", "--timeout", str(RUN_SECONDS)]
    command = [*cap[0], *action, *flags, *cap[1]]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    # Status 2 says that the files given no longer match the model's inputs.
    if done.returncode == 0 or (done.returncode in (1, 2) and b"ulna: " in done.stderr):
        shutil.rmtree(folder)
        return "refused" if done.returncode else "ran"
    (folder / "command").write_text(shlex.join(command) + "\n")
    (folder / "report").write_bytes(done.stderr)
    print(f"seed {seed}: status {done.returncode}; see {folder}", flush=True)
    return "failed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ulna", type=Path, help="the command, at best a sanitized build")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=10000)
    parser.add_argument("--seed", type=int, default=0, help="of the first copy")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()

    found = (path for folder in options.folders for path in folder.rglob("*"))
    models = sorted(path for path in found if path.suffix in FORMATS)
    if not models:
        parser.error("the folders hold no model")
    cap = capped(options.ulna.resolve())
    seeds = range(options.seed, options.seed + options.copies)
    with ThreadPoolExecutor(options.jobs) as pool:
        counts = Counter(pool.map(lambda seed: try_copy(models, seed, cap), seeds))
    print(f"{counts['ran']} ran, {counts['refused']} were refused, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
