"""One peer's process: answers each line of its input with a timed fit, as a line of JSON.

Usage: worker.py SOLVER FOLDER
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

from workload import Solver, Workload

# Imported on demand, since an environment holds only some of the peers.
SOLVERS = {
    "jax": ("with_jax", "network"),
    "jax-copy": ("with_jax", "network_on_copy"),
    "jax-steps": ("with_jax", "network_by_steps"),
    "pytorch-twin": ("with_pytorch", "twin_network"),
    "pytorch": ("with_pytorch", "network"),
    "numpy": ("with_numpy", "gram_solve"),
    "scikit-learn": ("with_numpy", "linear_regression"),
}

# OpenMP's idle threads spin for up to this long, and would take a core from the next contestant.
SETTLING_SECONDS = 0.25


def main() -> None:
    module, function = SOLVERS[sys.argv[1]]
    solver: Solver = getattr(import_module(module), function)(Workload.load(Path(sys.argv[2])))
    for _ in sys.stdin:
        started = time.perf_counter()
        model = solver.fit()
        seconds = time.perf_counter() - started
        answer = {"contestant": solver.name, "seconds": seconds, "loss": solver.loss(model)}
        time.sleep(SETTLING_SECONDS)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
