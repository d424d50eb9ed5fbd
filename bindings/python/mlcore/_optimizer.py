"""The optimizer module: steps your own parameters, or minimises your own function."""

from __future__ import annotations

import ctypes
import operator
import threading
from collections.abc import Callable
from ctypes import byref
from typing import Any, NamedTuple

import numpy as np

from ._arrays import DTYPES, Array, numeric
from ._callbacks import Relay
from ._library import CMinimum, Error, Handle, call, function, make
from ._text import encode, encode_options

# Takes x, and returns the value there and the gradient.
Objective = Callable[[Array], tuple[Any, Any]]


def _new(name: str, count: int, options: dict[str, object]) -> Handle:
    if abs(count) >= 2**63:
        raise Error(f"{count} parameters are too many")
    text = encode_options(options)
    return make("optimizer", "optimizer_new", encode(name, "the name"), text, count)


def _gradient_for(x: Array, gradient: Any) -> Array:
    array = numeric(np.atleast_1d(gradient) if np.isscalar(gradient) else gradient, "the gradient")
    if array.shape != x.shape:
        raise Error(f"the gradient has shape {array.shape}, but the parameters have {x.shape}")
    return np.ascontiguousarray(array, x.dtype)


class Optimizer:
    """An update rule with its schedule and state, for `count` parameters."""

    __module__ = "mlcore"

    def __init__(self, name: str, count: int, /, **options: object) -> None:
        count = operator.index(count)
        self._state = (_new(name, count, options), count, threading.RLock())

    def __reduce__(self) -> Any:
        raise TypeError("an Optimizer cannot be pickled or copied")

    def step(self, weights: Array, gradient: Any) -> None:
        """Updates `weights`, a C-contiguous array of float32 or float64, in place."""
        handle, count, lock = self._state
        is_real = isinstance(weights, np.ndarray) and weights.dtype in DTYPES[:2]
        if not is_real or not weights.flags.carray:
            raise Error("the weights must be a writable, C-contiguous array of float32 or float64")
        if weights.size != count:
            raise Error(f"there are {weights.size} weights, but the optimizer is for {count}")
        given = _gradient_for(np.atleast_1d(weights), gradient)
        if np.may_share_memory(weights, given):
            given = given.copy()
        name = f"optimizer_step_f{8 * weights.itemsize}"
        with lock:
            call(name, handle, weights.ctypes.data, given.ctypes.data)

    def set(self, **options: float) -> None:
        """Changes numeric options, such as learning_rate, and keeps the state."""
        handle, _, lock = self._state
        with lock:
            for key, value in options.items():
                call("optimizer_set_number", handle, encode(key, "an option"), float(value))

    @property
    def learning_rate(self) -> float:
        """That of the next step, after warm-up and schedule."""
        handle, _, lock = self._state
        with lock:
            return float(function("optimizer_learning_rate")(handle))


class Minimum(NamedTuple):
    x: Array
    value: float
    gradient_norm: float
    iterations: int
    evaluations: int
    stop: str


def _pointer(relay: Relay, objective: Objective, like: Array) -> Any:
    def evaluate(x: int, _count: int, value: Any, gradient: int, _user: object) -> int:
        point = np.empty_like(like)  # a copy, which the objective may keep or change
        ctypes.memmove(point.ctypes.data, x, like.nbytes)
        result = objective(point)
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise Error("the objective must return its value and its gradient")
        value[0] = float(np.asarray(result[0]).item())
        given = _gradient_for(like, result[1])
        ctypes.memmove(gradient, given.ctypes.data, like.nbytes)
        return 0

    return relay.pointer("objective", evaluate)


def minimize(objective: Objective, x: Any, optimizer: str = "lbfgs", **options: object) -> Minimum:
    """Minimises from x, until `tolerance` is met or `iterations` run out."""
    point = np.array(numeric(x, "x"), np.float64, order="C")
    handle, c = _new(optimizer, point.size, options), CMinimum()
    with Relay() as relay:
        pointer = _pointer(relay, objective, point)
        call("optimizer_minimize", handle, pointer, None, point.ctypes.data, byref(c))
    stop = function("stop_name")(c.stop).decode()
    return Minimum(point, c.value, c.gradient_norm, c.iterations, c.evaluations, stop)


def gradient_check(objective: Objective, x: Any) -> tuple[float, int]:
    """The worst relative difference between the gradient at x and central differences, and its flat
    index. It is below 1e-6 for a right gradient of a smooth function."""
    point = np.array(numeric(x, "x"), np.float64, order="C")
    mismatch, index = ctypes.c_double(), ctypes.c_int64()
    with Relay() as relay:
        arguments = (point.ctypes.data, point.size, byref(mismatch), byref(index))
        call("gradient_check", _pointer(relay, objective, point), None, *arguments)
    return mismatch.value, index.value
