"""A workload as `mlcore-bench speed --save-data` leaves it, and what a peer makes of one."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Layer = tuple[str, dict[str, Any]]  # mlcore's type and options


def parse(network: str) -> list[Layer]:
    """Reads text such as "conv2d filters=8 size=3,5 bias=false; max_pool"."""

    def value(text: str) -> Any:
        if "," in text:
            return tuple(map(int, text.split(",")))
        if text in ("true", "false"):
            return text == "true"
        return int(text) if text.isdigit() else text

    return [
        (kind, {key: value(text) for key, text in (option.split("=") for option in options)})
        for kind, *options in map(str.split, network.split(";"))
    ]


def seconds_of(call: Callable[[], object], least: float) -> float:
    """The mean, over as many calls as take `least` seconds."""
    calls, started = 0, time.perf_counter()
    while not calls or time.perf_counter() - started < least:
        call()
        calls += 1
    return (time.perf_counter() - started) / calls


def by_hes_rule(random: Any, *shape: int) -> Any:
    """First weights, whose last axis is that of the outputs."""
    return (2 * random.random(shape, np.float32) - 1) * (6 / math.prod(shape[:-1])) ** 0.5


@dataclass(frozen=True)
class Workload:
    x: Any
    y: Any
    layers: list[int]  # empty for least squares
    optimizer: str
    learning_rate: float
    batch_size: int
    epochs: int
    front: list[str]  # the layers before the dense ones, if rows are images or sequences

    @staticmethod
    def load(folder: Path) -> "Workload":
        work = json.loads((folder / "speed.json").read_text())["workloads"][0]
        x_type, y_type = ("float32", "int32") if work["layers"] else ("float64", "float64")
        shape, front = work["front"] or ([-1], list[str]())
        x = np.fromfile(folder / f"{work['name']}-x.bin", x_type).reshape(work["rows"], *shape)
        y = np.fromfile(folder / f"{work['name']}-y.bin", y_type)
        settings = ("layers", "optimizer", "learning_rate", "batch_size", "epochs")
        return Workload(x, y, front=front, **{key: work[key] for key in settings})

    def network(self) -> str:
        """All its layers, for `parse`."""
        hidden = [f"dense units={units} activation=relu" for units in self.layers[1:-1]]
        return "; ".join([*self.front, *hidden, f"dense units={self.layers[-1]}"])

    def first_parameters(self) -> list[tuple[Any, Any]]:
        """Each layer's weights [inputs, outputs], by He's rule, and its bias."""
        random = np.random.default_rng(0)
        return [
            (by_hes_rule(random, inputs, outputs), np.zeros(outputs, np.float32))
            for inputs, outputs in zip(self.layers, self.layers[1:])
        ]


@dataclass(frozen=True)
class Job:
    """One epoch of Adam on images or sequences."""

    # Predictions are timed on so many rows, one by one or all together, for so many seconds.
    SINGLE_ROWS, MANY_ROWS, STINT = 8, 256, 0.03

    network: str
    x: Any
    y: Any  # labels: [rows], one for each step, or for CTC a sequence that is padded with -1
    lengths: Any  # or None
    batch_size: int
    loss: str = "cross_entropy"


@dataclass(frozen=True)
class Solver:
    name: str
    fit: Callable[[], Any]  # from nothing to a fitted model; this alone is timed
    loss: Callable[[Any], float]  # of that model, over the training rows
