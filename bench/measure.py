"""Times several engines on one case, in turns, so that a noisy machine treats them all alike."""

from dataclasses import dataclass
from statistics import median

from bench import saturation
from bench.cases import Case
from bench.engines import Engine
from bench.results import Result, Row
from bench.worker import EngineError, Start, Worker


@dataclass(frozen=True)
class Effort:
    """Each engine is loaded in `loads` fresh processes, then runs for `seconds` in `rounds`."""

    seconds: float
    rounds: int
    loads: int


class _Contestant:
    """One engine's measurements so far. After its first error it sits out."""

    def __init__(self, engine: Engine, case: Case, threads: int) -> None:
        self._engine, self._case, self._threads = engine, case, threads
        self._worker: Worker | None = None
        self._starts: list[Start] = []
        self._latencies_ms: list[float] = []
        self._error: str | None = None

    def load(self) -> None:
        if self._error:
            return
        self.close()
        try:
            self._worker = Worker(self._engine, self._case, self._threads)
            self._starts.append(self._worker.start)
        except EngineError as error:
            self._error = str(error)

    def take_turn(self, seconds: float) -> None:
        if not self._worker:
            return
        try:
            self._latencies_ms.append(self._worker.time_ms(seconds))
        except EngineError as error:
            self._error = str(error)
            self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def enter_in(self, row: Row) -> None:
        if self._error:
            row.errors[self._engine.name] = self._error
            return
        figures = {
            "latency_ms": median(self._latencies_ms),
            "load_ms": median(start.load_ms for start in self._starts),
            "load_and_run_ms": median(start.load_and_run_ms for start in self._starts),
            "memory_mib": median(start.memory_mib for start in self._starts),
        }
        is_right = all(self._case.accepts(start.outputs) for start in self._starts)
        is_right = is_right and not saturation.is_exposed(self._engine, self._case.model)
        row.results[self._engine.name] = Result(figures, is_right, self._latencies_ms)


def measure(case: Case, engines: list[Engine], threads: int, effort: Effort) -> Row:
    """Engines that do not read the model's format are left out of the row."""
    readers = [engine for engine in engines if case.model.suffix in engine.suffixes]
    contestants = [_Contestant(engine, case, threads) for engine in readers]
    # Otherwise the first engine would pay for the disk.
    case.model.read_bytes()
    try:
        for contestant in contestants * effort.loads:
            contestant.load()
        for contestant in contestants * effort.rounds:
            contestant.take_turn(effort.seconds / effort.rounds)
    finally:
        for contestant in contestants:
            contestant.close()
    row = Row(case.model.stem, threads)
    for contestant in contestants:
        contestant.enter_in(row)
    return row
