"""Times what the Python package adds to a run, and how it scales over two threads.

Run as `python -m bench.python_package MODEL`, where MODEL has inputs of fixed shapes.
"""

import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ulna


def _microseconds_per_run(size: int | None, by_name: bool) -> float:
    """For a model that does next to nothing, so that this bounds the package's cost."""
    network = ulna.Network()
    network.output("y", network.add("neg", network.input("x", [size])))
    run, x = network.compile(threads=1).run, np.ones(2, np.float32)
    call = (lambda: run(x=x)) if by_name else (lambda: run(x))
    return min(timeit.repeat(call, number=200, repeat=200)) / 200 * 1e6


def _runs_per_second(session: ulna.Session, seconds: float = 0.3) -> float:
    inputs = [np.zeros(info.fixed_shape or (), info.dtype) for info in session.inputs]
    session.run(*inputs)
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        session.run(*inputs)
        count += 1
    return count / (time.perf_counter() - start)


def main(model: str) -> None:
    print(f"A run by position: {_microseconds_per_run(2, False):.1f} us")
    print(f"A run by name: {_microseconds_per_run(2, True):.1f} us")
    print(f"A run with a dynamic shape: {_microseconds_per_run(None, False):.1f} us")
    session = ulna.load(model, threads=1)
    alone = _runs_per_second(session)
    with ThreadPoolExecutor(2) as pool:
        together = sum(pool.map(_runs_per_second, [session, session.clone()]))
    print(f"Two threads give {together / alone:.2f} times the runs of one")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
