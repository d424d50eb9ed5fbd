"""Prediction from weights that never change, which any number of threads may share."""

from __future__ import annotations

import math
from ctypes import byref
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Array, Sparse, features, view
from ._labels import lookup
from ._library import CError, Error, Handle, Status, call, function, library, make

if TYPE_CHECKING:
    from ._model import Model

# Limits on the calls that are kept prepared.
FEW_ROWS, FEW_BYTES, MOST_CALLS = 64, 1 << 15, 32


class Layout:
    """What a model with weights takes and gives, from its description."""

    def __init__(self, description: dict[str, Any]) -> None:
        if "shape" not in description:
            raise Error("the model has no weights yet: fit, build or load it", Status.STATE)
        self.row_shape = tuple(description["shape"])
        self.real = np.dtype(description["precision"])
        self.outputs: int = description["outputs"]
        self.grid = tuple(description["output_grid"])
        self.loss: str = description["loss"]
        self.predicts: str = description["predicts"]
        self.classes = np.array(description["classes"], np.int64)
        self.column_names = tuple(description["column_names"])
        self.table = lookup(tuple(description["class_names"])) if len(self.classes) else None

    def axes(self, handle: Handle, noun: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The rows, and any steps or pixels, that a model or predictor answers for, given x."""
        if len(self.grid) != 1:
            return (shape[0], *self.grid)
        return shape[0], function(noun + "_positions")(handle, math.prod(shape[1:]))

    def output(self, verb: str, axes: tuple[int, ...]) -> Array:
        """Room for the result of a verb, which has no further axis for a single value."""
        width = self.outputs
        if verb == "predict" and self.predicts != "quantities":
            return np.empty(axes if len(self.classes) or width == 1 else (*axes, width), np.int64)
        if verb == "predict_proba":
            width = max(len(self.classes), width)
        return np.empty((*axes, width) if width > 1 or verb == "predict_proba" else axes, self.real)

    def table_for(self, verb: str) -> Array | None:
        return self.table if verb == "predict" else None

    def decode(self, verb: str, output: Array) -> Array:
        table = self.table_for(verb)
        return output if table is None else table[output]

    def check_vector(self, shape: tuple[int, ...]) -> None:
        if len(shape) == 1 and shape[0] and self.row_shape not in ((), (1,)):
            raise Error(
                f"x has one axis, so it is one column, but the model takes rows of shape "
                f"{self.row_shape}; for one row pass x[None] or [x]"
            )


class _Call:
    """A call for a few rows, with everything prepared: copying them into a buffer whose view is
    ready takes a tenth of the time of making a view. The function has no argtypes to check."""

    def __init__(self, handle: Handle, layout: Layout, verb: str, like: Array) -> None:
        self.input = np.empty(like.shape, like.dtype)
        self.output = layout.output(verb, layout.axes(handle, "predictor", like.shape))
        self.table = layout.table_for(verb)
        self.error = CError()
        self.function = library()["mlc_predictor_" + verb]
        structs: list[Any] = [view(self.input), view(self.output), self.error]
        self.arguments = (handle, *map(byref, structs))


class Predictor:
    """Predicts as the model does now, whatever later happens to it. Threads may share it.

    With `stepping` it follows one sequence instead, for one thread at a time. Each call takes the
    next steps, x [1, steps, features] or [1, features], and answers as the model would there.
    """

    def __init__(self, model: Model, *, stepping: bool = False) -> None:
        self._is_stepping = stepping
        verb = "predictor_new_stepping" if stepping else "predictor_new"
        with model._lock:
            self._layout = model._layout()
            self._handle = make("predictor", verb, model._handle)
        # A call takes a C predictor from here, with its prepared calls, and then puts it back.
        self._idle: list[tuple[Handle, dict[object, _Call]]] = [(self._handle, {})]

    def predict(self, x: Any) -> Array:
        """As Model.predict, for dense rows."""
        return self._run("predict", x)

    def predict_proba(self, x: Any) -> Array:
        """As Model.predict_proba, for dense rows."""
        return self._run("predict_proba", x)

    def predict_scores(self, x: Any) -> Array:
        """As Model.predict_scores, for dense rows."""
        return self._run("predict_scores", x)

    def reset(self) -> None:
        """Begins a new sequence, if it is stepping."""
        if self._is_stepping:
            lane = self._take_lane()
            function("predictor_reset")(self._handle)
            self._idle.append(lane)

    def __reduce__(self) -> Any:
        raise TypeError("a Predictor cannot be pickled or copied; its Model can")

    def _take_lane(self) -> tuple[Handle, dict[object, _Call]]:
        try:
            return self._idle.pop()
        except IndexError:
            if self._is_stepping:
                raise Error(
                    "another thread is using the stepping Predictor", Status.STATE
                ) from None
            return make("predictor", "predictor_clone", self._handle), {}

    def _run(self, verb: str, x: Any) -> Array:
        lane = self._take_lane()
        try:
            handle, calls = lane
            ready = calls.get((verb, x.dtype, x.shape)) if type(x) is np.ndarray else None
            if ready is None:
                x = self._dense(x)
                if len(x) != 1 and not (0 < len(x) <= FEW_ROWS and x.nbytes <= FEW_BYTES):
                    return self._run_many(handle, verb, x)
                if len(calls) > MOST_CALLS:
                    calls.clear()
                key = (verb, x.dtype, x.shape)
                ready = calls[key] = calls.get(key) or _Call(handle, self._layout, verb, x)
            ready.input[...] = x
            if ready.function(*ready.arguments):
                raise ready.error.exception()
            return ready.output.copy() if ready.table is None else ready.table[ready.output]
        finally:
            self._idle.append(lane)

    def _dense(self, x: Any) -> Array:
        array = features(x, self._layout.column_names)[0]
        if isinstance(array, Sparse):
            raise Error("a Predictor takes dense rows; Model.predict also takes sparse ones")
        self._layout.check_vector(array.shape)
        return array

    def _run_many(self, handle: Handle, verb: str, x: Array) -> Array:
        output = self._layout.output(verb, self._layout.axes(handle, "predictor", x.shape))
        if len(x):
            call("predictor_" + verb, handle, view(x), view(output))
        return self._layout.decode(verb, output)
