"""The race's command line."""

import argparse
import dataclasses
import json
import math
import operator
import re
import statistics
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from bench import report
from bench.engines import ENGINES, ULNA, Session
from bench.race import coverage, files
from bench.race.entries import ENTRIES
from bench.race.layer import Layer

_TURNS = 5
_PEERS = {".onnx": "onnxruntime", ".tflite": "litert"}
_NAME_WIDTH = 110
_EPILOG = """examples:
  bench/run race                 every layer; lists the losses, worst first
  bench/run race 'Pool|POOL' -a  those whose names match, the wins too

The exit status is 1 if a layer could not be timed, if an answer of Ulna's was wrong, or if one of
Ulna's operators has no entry."""


@dataclasses.dataclass(frozen=True)
class Heat:
    """One file, on Ulna and on its format's own runtime. Times are in microseconds."""

    layer: str
    peer: str
    ulna_us: float
    peer_us: float
    is_peer_right: bool
    is_on_ref: bool

    @property
    def ratio(self) -> float:
        return self.peer_us / self.ulna_us if self.is_peer_right else math.inf

    def merged(self, other: "Heat") -> "Heat":
        """Each engine's least time in the two."""
        return dataclasses.replace(
            self, ulna_us=min(self.ulna_us, other.ulna_us), peer_us=min(self.peer_us, other.peer_us)
        )


def _least_microseconds(session: Session, seconds: float) -> float:
    """The least time is the one that other work disturbed least."""
    least = math.inf
    now = time.perf_counter()
    end = now + seconds
    while now < end:
        began = now
        session.run()
        now = time.perf_counter()
        least = min(least, 1e6 * (now - began))
    return least


def _run_heat(layer: Layer, folder: Path, arguments: argparse.Namespace) -> Heat:
    case = files.solve(layer, folder)
    peer = next(engine for engine in ENGINES if engine.name == _PEERS[layer.suffix])
    # Where its pages fall in the cache can change a layer's time by half. So each turn has inputs
    # and sessions of its own, which are all there at once.
    copies = [list(map(files.aligned_copy, case.inputs)) for _ in range(_TURNS)]
    turns = [
        [x.start().load(case.model, inputs, arguments.threads) for x in (ULNA, peer)]
        for inputs in copies
    ]
    ours, theirs = turns[0]
    ours.run()
    theirs.run()
    if not case.accepts(ours.outputs()):
        raise ValueError("Ulna's answer is wrong")
    is_peer_right = case.accepts(theirs.outputs())
    times = [[_least_microseconds(x, arguments.seconds / _TURNS) for x in turn] for turn in turns]
    ulna_us, peer_us = map(min, zip(*times, strict=True))
    is_on_ref = any(step.backend == "ref" for step in ours.session.steps())
    return Heat(str(layer), peer.title, ulna_us, peer_us, is_peer_right, is_on_ref)


def _as_text(heats: list[Heat], lists_wins: bool) -> str:
    lines = [["Layer", "Ulna, us", "Peer", "Peer, us", "Ratio"]]
    for heat in heats:
        if lists_wins or heat.ratio < 1 or heat.is_on_ref:
            name = textwrap.shorten(heat.layer, _NAME_WIDTH) + " (on ref)" * heat.is_on_ref
            ours, theirs = map(report.format_figure, (heat.ulna_us, heat.peer_us))
            cells = [theirs, f"{heat.ratio:.2f}"] if heat.is_peer_right else [f"({theirs})", ""]
            lines.append([name, ours, heat.peer, *cells])
    ratios = [heat.ratio for heat in heats if heat.is_peer_right]
    summary = (
        f"{len(ratios)} layers: {sum(ratio < 1 for ratio in ratios)} lose, "
        f"{sum(ratio < 0.8 for ratio in ratios)} of them at under 0.8. "
        f"The geometric mean is {statistics.geometric_mean(ratios or [1]):.2f}."
    )
    return "\n\n".join(
        [report.describe_processor(), report.LEGEND, report.markdown(lines), summary]
    )


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run race",
        description="Times single layers beside ONNX Runtime and LiteRT.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="a regular expression for the layers' names")
    add("-a", "--all", action="store_true", help="list the wins too")
    add("-t", "--threads", type=int, default=1, help="for each engine (1)")
    add("-s", "--seconds", type=float, default=0.05, help="for each engine on each layer (0.05)")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    arguments = parser.parse_args()
    if not 0 < arguments.seconds < math.inf or arguments.threads < 1:
        parser.error("--seconds and --threads must be above zero")
    try:
        matches = re.compile(arguments.pattern).search
    except re.error as error:
        parser.error(f"'{arguments.pattern}' is no regular expression: {error}")
    arguments.entries = [entry for entry in ENTRIES if any(matches(str(x)) for x in entry)]
    if not arguments.entries:
        parser.error(f"no layer's name matches '{arguments.pattern}'")
    return arguments


def main() -> int:
    arguments = _parse_arguments()
    heats: dict[int, list[Heat]] = {}
    faults = []
    # Other work on the host can slow all five turns, so a loss is timed again after the rest.
    queue = list(enumerate(arguments.entries))
    with tempfile.TemporaryDirectory() as folder:
        for number, entry in queue:
            try:
                both = [_run_heat(layer, Path(folder), arguments) for layer in entry]
                if number in heats:
                    both = list(map(Heat.merged, heats[number], both))
                elif any(heat.ratio < 1 for heat in both):
                    queue.append((number, entry))
                heats[number] = both
            # The engines share no class of exception.
            except Exception as error:
                faults.append(f"{entry[0]}: {textwrap.shorten(str(error), 300)}")
    if not arguments.pattern and not faults:
        missing = coverage.missing_operators(layer for entry in ENTRIES for layer in entry)
        faults += [f"the operator {name} has no entry" for name in missing]
    by_ratio = operator.attrgetter("ratio")
    worst = sorted((min(both, key=by_ratio) for both in heats.values()), key=by_ratio)
    print(_as_text(worst, arguments.all))
    if arguments.json:
        arguments.json.write_text(json.dumps(list(map(dataclasses.asdict, worst)), indent=2) + "\n")
    for fault in faults:
        print(f"race: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
