"""A workload as `mlcore-bench speed --save-data` leaves it, and what a peer makes of one."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    x: Any
    y: Any
    layers: list[int]  # empty for least squares
    optimizer: str
    learning_rate: float
    batch_size: int
    epochs: int

    @staticmethod
    def load(folder: Path) -> "Workload":
        work = json.loads((folder / "speed.json").read_text())["workloads"][0]
        x_type, y_type = ("float32", "int32") if work["layers"] else ("float64", "float64")
        x = np.fromfile(folder / f"{work['name']}-x.bin", x_type).reshape(work["rows"], -1)
        y = np.fromfile(folder / f"{work['name']}-y.bin", y_type)
        settings = ("layers", "optimizer", "learning_rate", "batch_size", "epochs")
        return Workload(x, y, *(work[key] for key in settings))

    def first_parameters(self) -> list[tuple[Any, Any]]:
        """Each layer's weights [inputs, outputs], by He's rule, and its bias."""
        random = np.random.default_rng(0)
        return [
            (
                (2 * random.random((inputs, outputs), np.float32) - 1) * (6 / inputs) ** 0.5,
                np.zeros(outputs, np.float32),
            )
            for inputs, outputs in zip(self.layers, self.layers[1:])
        ]


@dataclass(frozen=True)
class Solver:
    name: str
    fit: Callable[[], Any]  # from nothing to a fitted model; this alone is timed
    loss: Callable[[Any], float]  # of that model, over the training rows
