"""Model's verbs for looking inside: its summary, activations, input gradients and best inputs."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Array, numeric, view
from ._core import Core
from ._dataset import Dataset, as_dataset
from ._library import CArray, Error, Handle, call, call_for_json
from ._text import encode, encode_options

if TYPE_CHECKING:
    _Dict = dict[str, Any]
else:
    _Dict = dict


class Summary(_Dict):
    """A dict of "shape", "steps" and "parameters", which shows as a table."""

    def __repr__(self) -> str:
        table = [["name", "type", "shape", "parameters", "fixed"]]
        table.append(["input", "", str(self["shape"]), "", ""])
        for step in self["steps"]:
            counts = (f"{step[key]:,}" if step[key] else "" for key in ("parameters", "fixed"))
            table.append([step["name"], step["type"], str(step["shape"]), *counts])
        table.append(["total", "", "", f"{self['parameters']:,}", ""])
        widths = [max(map(len, column)) for column in zip(*table)]
        line = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<>>", widths))
        return "\n".join(line.format(*row).rstrip() for row in table)


def _name(layer: str | None) -> bytes | None:
    return None if layer is None else encode(layer, "the layer")


def _unit(unit: int) -> int:
    if not isinstance(unit, (int, np.integer)) or abs(int(unit)) >= 2**63:
        raise Error(f"unit={unit!r}: expected the place of an output, counting from 0")
    return int(unit)


class Inspectable(Core):
    """A `unit` counts a layer's units or filters from 0. Without a `layer` it is an output of
    predict_scores, so a class goes by its place in `classes`."""

    def summary(self) -> Summary:
        """Each transform's and layer's output shape and number of parameters."""
        with self._lock:
            self._check_settled()
            return Summary(call_for_json("model_summary_json", self._handle))

    def activations(self, x: Any, layer: str, *, lengths: Any = None) -> Array:
        """A layer's output for each row, such as [rows, height, width, filters]."""
        with self._lock:
            handle, c = self._open_rows(x, lengths)[1], CArray()
            call("model_layer_info", self._handle, _name(layer), handle, c)
            output = np.empty(c.shape[: c.rank], self._layout().real)
            self._read("model_activations", _name(layer), handle, view(output))
        return output

    def input_gradient(
        self, x: Any, *, unit: int = 0, layer: str | None = None, lengths: Any = None
    ) -> Array:
        """The gradient of a unit, or of its mean over steps or pixels, with respect to each row."""
        with self._lock:
            rows, handle = self._open_rows(x, lengths)
            layout = self._layout()
            shape = layout.row_shape if rows._window_options is not None else rows._x.shape[1:]
            output = np.empty((len(rows), *shape), layout.real)
            self._read("model_input_gradient", _name(layer), _unit(unit), handle, view(output))
        return output

    def maximize(
        self,
        examples: Any = None,
        *,
        unit: int = 0,
        layer: str | None = None,
        start: Any = None,
        lengths: Any = None,
        **options: object,
    ) -> tuple[Array, float]:
        """The row that most excites a unit, and the unit's value there, before a named layer's
        activation. `examples` give each column's range; `start` is a row to search from."""
        with self._lock:
            x, score = np.empty((1, *self._layout().row_shape)), ctypes.c_double()
            if start is not None:
                x, options["start"] = numeric([start], "start").astype(float), "given"
            handle = None if examples is None else self._open_rows(examples, lengths)[1]
            arguments = (_name(layer), _unit(unit), handle, encode_options(options), view(x))
            self._read("model_maximize", *arguments, ctypes.byref(score))
        return x[0], score.value

    def _open_rows(self, x: Any, lengths: Any) -> tuple[Dataset, Handle]:
        layout, naming = self._layout(), self._naming()
        rows = as_dataset(x, columns=naming.columns, lengths=lengths)
        if rows is not x:
            layout.check_vector(rows._x.shape)
        return rows, rows._open(naming._replace(classes=rows._naming().classes))
