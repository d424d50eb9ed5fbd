"""Models: one set of verbs for every kind."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref
from typing import Any, TypeVar

import numpy as np

from ._arrays import DTYPES, Array, Sparse, features, numeric, optional, plain, view
from ._callbacks import Display, Progress, Relay, hears_signals
from ._core import split_weights, text_names
from ._dataset import Dataset, Naming, Stream, as_dataset, as_rows
from ._inspect import Inspectable
from ._decoding import decoded
from ._library import CArray, Error, Handle, Status, call, call_for_json, function, make
from ._predictor import Predictor
from ._text import Path, as_arguments, encode, encode_metric, encode_options, encode_path
from ._text import parse_options

Self = TypeVar("Self", bound="Model")
Callback = Callable[[Progress], object]


class Model(Inspectable):
    """A model of any kind, such as Model("logistic", l2=0.5). An option of None is its default.

    Wherever a method takes x, y and sample_weight, x may instead be a Dataset that holds them all.
    """

    __module__ = "mlcore"

    def __init__(self, kind: str, /, **options: object) -> None:
        text, named_weights = split_weights(options)
        self._adopt(make("model", "model_new", encode(kind, "the kind"), text), named_weights)

    # ---- Describing ----

    def add(self: Self, step: str, /, **options: object) -> Self:
        """Appends a transform, or to a network a layer. Write the option `from` as from_."""
        self._change("model_add", encode(step, "a layer or transform"), encode_options(options))
        return self

    def set(self: Self, changes: Mapping[str, object] | None = None, /, **options: object) -> Self:
        """Changes some options. Those of a step are named like {"dense1.units": 8}."""
        options = {**(changes or {}), **options}
        text, named_weights = split_weights(options)
        with self._lock:
            self._change("model_set", text)
            if "class_weight" in options:
                self._named_weights = named_weights
        return self

    def build(self: Self, shape: int | Sequence[int]) -> Self:
        """Gives the model fresh weights for rows of this shape, without any data."""
        extents = [operator.index(n) for n in np.array(shape, object).flat]
        if any(abs(n) >= 2**63 for n in extents):
            raise Error(f"the shape {shape} is too large")
        self._change("model_build", len(extents), (ctypes.c_int64 * len(extents))(*extents))
        return self

    def build_for(
        self: Self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        classes: Any = None,
    ) -> Self:
        """Gives it fresh weights for rows like these, from which the transforms learn."""
        rows = as_rows(x, y, sample_weight, lengths=lengths, classes=classes)
        with self._lock, Relay() as relay:
            self._change("model_build_for", rows._open(self._learn_naming(rows), relay))
        return self

    @property
    def description(self) -> dict[str, Any]:
        """Its kind, options and steps; with weights also its shape, precision, loss and so on."""
        return self._description()

    @property
    def options(self) -> dict[str, Any]:
        """The options that were given."""
        with self._lock:
            options = parse_options(self._description()["options"], self._class_names())
            if self._named_weights is not None:
                options["class_weight"] = dict(self._named_weights)
        return {key: value for key, value in options.items() if value is not None}

    @property
    def classes(self) -> Array | None:
        """The labels, in the order of predict_proba's columns; None if there are none."""
        with self._lock:
            layout = self._layout() if self._has_weights() else None
        if layout is None or not len(layout.classes):
            return None
        return layout.decode("predict", layout.classes.copy())

    @property
    def column_names(self) -> list[str] | None:
        """Those of the DataFrame that it was fitted to, if any."""
        with self._lock:
            return list(self._naming().columns) or None

    def _class_names(self) -> tuple[str, ...]:
        return text_names(self._naming().classes)

    def __repr__(self) -> str:
        description = self._description()
        calls = [f"Model({as_arguments(description['kind'], self.options)})"]
        for step in description["steps"]:
            calls.append(f"add({as_arguments(step['type'], parse_options(step['options']))})")
        return ".".join(calls)

    # ---- Fitting ----

    def fit(
        self: Self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        classes: Any = None,
        validation: Any = None,
        progress: bool = False,
        callback: Callback | None = None,
    ) -> Self:
        """Learns transforms and weights afresh.

        `validation` is (x, y), (x, y, sample_weight), a Dataset or a Stream. `progress` shows the
        loss on stderr. `callback` sees each epoch's Progress, and cancels by returning True.
        """
        rows = as_rows(x, y, sample_weight, lengths=lengths, classes=classes)
        if lengths is not None and isinstance(validation, tuple):
            raise Error("a tuple has no lengths; give validation=Dataset(x, y, lengths=...)")
        with self._lock, Relay() as relay:
            naming = self._learn_naming(rows)
            if validation is not None:
                validation = _open_validation(validation, naming, relay)
            train = rows._open(naming, relay)
            self._code_weights(naming.classes)
            self._train(relay, progress, callback, "model_fit", train, validation)
        return self

    def partial_fit(
        self: Self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        classes: Any = None,
        progress: bool = False,
        callback: Callback | None = None,
    ) -> Self:
        """Goes on for one epoch over these rows. The first call fixes the classes and learns the
        transforms; `classes` declares labels that its rows lack."""
        with self._lock, Relay() as relay:
            naming = self._naming()
            rows = as_rows(
                x, y, sample_weight, columns=naming.columns, lengths=lengths, classes=classes
            )
            was_fitted = function("model_stop")(self._handle)
            if not naming.classes and (not was_fitted or self._ignores_labels(rows)):
                fresh = self._learn_naming(rows)
                naming = fresh._replace(columns=naming.columns or fresh.columns)
            train = rows._open(naming, relay)
            self._code_weights(naming.classes)
            self._train(relay, progress, callback, "model_partial_fit", train)
        return self

    def _train(
        self, relay: Relay, progress: bool, callback: Callback | None, name: str, *rows: object
    ) -> None:
        display = Display() if progress else None

        def observe(pointer: Any, _: object) -> int:
            seen = Progress(*[getattr(pointer.contents, field) for field in Progress._fields])
            if display:
                display.update(seen)
            try:
                self._is_observed = True
                answer = callback(seen) if callback else None
            finally:
                self._is_observed = False
            # Not any true value: a lambda that writes to a log returns a count of characters.
            return answer is True or answer is np.True_

        # Python handles a signal only when it runs, so the interrupt has nothing else to do.
        interrupt = relay.pointer("interrupt", lambda _: 0) if hears_signals() else None
        observer = relay.pointer("callback", observe) if display or callback else None
        self._change("model_set_interrupt", interrupt, None)
        self._change("model_set_callback", observer, None)
        try:
            self._change(name, *rows)
        finally:
            if display:
                display.close()

    @property
    def report(self) -> dict[str, Any]:
        """Of the last fit: "stop", "epochs", "loss", "history", and what else the kind yields."""
        with self._lock:
            report: dict[str, Any] = call_for_json("model_report_json", self._handle)
        history = {key: np.array(values, float) for key, values in report["history"].items()}
        return {**{k: math.nan if v is None else v for k, v in report.items()}, "history": history}

    # ---- Predicting ----

    def predict(self, x: Any, *, lengths: Any = None) -> Array:
        """A classifier's labels [rows], or a regressor's values [rows] or [rows, targets].

        If the last layer answers for each step or pixel, those axes follow the rows, here and in
        probabilities and scores. Padded steps hold 0, or the first of the classes' names.
        """
        return self._predict("predict", x, lengths)

    def predict_proba(self, x: Any, *, lengths: Any = None) -> Array:
        """Probabilities [rows, classes], in the order of `classes`."""
        return self._predict("predict_proba", x, lengths)

    def predict_scores(self, x: Any, *, lengths: Any = None) -> Array:
        """Logits or margins [rows, outputs]; a single one, for the second class, as [rows]."""
        return self._predict("predict_scores", x, lengths)

    def _predict(self, verb: str, x: Any, lengths: Any) -> Array:
        if lengths is not None:
            x = as_dataset(x, lengths=lengths)
        predictor = self._predictor
        if predictor is not None and type(x) is np.ndarray:
            return predictor._run(verb, x)
        with self._lock:
            is_dense = not isinstance(x, (Dataset, Stream)) and not hasattr(x, "tocsr")
            if self._is_calling or not is_dense:
                layout = self._layout()

                def room(shape: tuple[int, ...]) -> Array:
                    return layout.output(verb, layout.axes(self._handle, "model", shape))

                return layout.decode(verb, self._fill(verb, x, room))
            predictor = self._predictor = self._predictor or Predictor(self)
        return predictor._run(verb, x)

    def _fill(
        self, verb: str, x: Any, room: Callable[[tuple[int, ...]], Array], *more: float
    ) -> Array:
        """Has a verb write something for each row; if there are `more` arguments, two things."""
        naming = self._naming()
        rows = as_dataset(x, columns=naming.columns)
        if rows is not x:
            self._layout().check_vector(rows._x.shape)
        output = room(rows._shape())
        if len(rows):
            handle = rows._open(naming._replace(classes=rows._naming().classes))
            outputs = list(output) if more else [output]
            self._read("model_" + verb, handle, *more, *map(view, outputs))
        return output

    def decode(self, x: Any, *, lengths: Any = None, **options: object) -> list[list[Any]]:
        """Under loss=ctc, each row's list of labels: greedily, or by a search with this `beam`."""
        with self._lock:
            layout, naming = self._layout(), self._naming()
            rows = as_dataset(x, columns=naming.columns, lengths=lengths)

            def fill(*outputs: object) -> None:
                handle = rows._open(naming._replace(classes=rows._naming().classes))
                self._read("model_decode", handle, encode_options(options), *outputs)

            room = function("model_positions")(self._handle, math.prod(rows._shape()[1:]))
            return decoded(fill, len(rows), room, layout.table)

    def predict_interval(self, x: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper bounds that hold a row's target with this chance. Needs `calibrate`."""
        with self._lock:
            layout = self._layout()

            def room(shape: tuple[int, ...]) -> Array:
                return np.stack([layout.output("predict_scores", shape[:1])] * 2)

            lower, upper = self._fill("predict_interval", x, room, float(coverage))
        return lower, upper

    def calibrate(self: Self, x: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measures a regressor's errors, on rows that it was not fitted to, for intervals."""
        with self._lock:
            self._change("model_calibrate", self._known_rows(x, y, sample_weight))
        return self

    def transform(self, x: Any) -> Array:
        """The rows as the transforms leave them, [rows, features]."""
        with self._lock:
            layout, width = self._layout(), function("model_features")(self._handle)

            def room(shape: tuple[int, ...]) -> Array:
                """Sequences may have other steps than the model was built with."""
                columns = width * math.prod(shape[1:]) // math.prod(layout.row_shape)
                return np.empty((shape[0], columns), layout.real)

            return self._fill("transform", x, room)

    def score(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        metric: str | None = None,
        **options: object,
    ) -> float:
        """A metric with its options, or "loss". By default accuracy, or for a regressor r2."""
        if metric is None and options:
            raise Error(f"option {next(iter(options))} needs a metric", Status.OPTION)
        if lengths is not None:
            x, y, sample_weight = as_rows(x, y, sample_weight, lengths=lengths), None, None
        score = ctypes.c_double()
        with self._lock, Relay() as relay:
            self._layout()
            text = None if metric is None else encode_metric(metric, options, self._class_names())
            rows = self._known_rows(x, y, sample_weight, relay=relay, new=metric != "loss")
            self._read("model_score", rows, text, byref(score))
        return score.value

    def row_losses(self, x: Any, y: Any = None, *, lengths: Any = None) -> Array:
        """Each row's own loss. A large one marks an anomaly."""
        if lengths is not None:
            x, y = as_dataset(x, y, lengths=lengths), None
        with self._lock:
            self._layout()
            rows = self._known_rows(x, y)
            output = np.empty(function("dataset_rows")(rows))
            self._read("model_row_losses", rows, view(output))
        return output

    # ---- Weights ----

    def coefficients(self) -> tuple[Array, Array]:
        """Of a linear kind: weights [features, outputs] and intercepts [outputs], as they would be
        if no transform had shifted or scaled the columns."""
        return self._affine("model_coefficients")

    def standard_errors(self) -> tuple[Array, Array]:
        """Those of the coefficients, after an exact fit without penalties."""
        return self._affine("model_standard_errors")

    def _affine(self, name: str) -> tuple[Array, Array]:
        with self._lock:
            outputs, width = self._layout().outputs, function("model_features")(self._handle)
            weights, intercepts = np.empty((width, outputs)), np.empty(outputs)
            self._read(name, view(weights), view(intercepts))
        return weights, intercepts

    def _tensor_layouts(self) -> dict[str, tuple[list[int], np.dtype[Any]]]:
        layouts, name, c = {}, ctypes.c_char_p(), CArray()
        for index in range(function("model_tensor_count")(self._handle)):
            call("model_tensor_info", self._handle, index, byref(name), c)
            layouts[(name.value or b"").decode()] = (c.shape[: c.rank], DTYPES[c.type - 1])
        return layouts

    def tensors(self) -> dict[str, Array]:
        """Copies of all tensors, by name."""
        with self._lock:
            tensors = {name: np.empty(*layout) for name, layout in self._tensor_layouts().items()}
            for name, tensor in tensors.items():
                self._read("model_get_tensor", name.encode(), view(tensor))
        return tensors

    def set_tensor(self: Self, name: str, values: Any) -> Self:
        """Replaces the values of one."""
        array = numeric(np.atleast_1d(plain(values, name)), name)
        self._change("model_set_tensor", encode(name, "the name"), view(array), keeps_layout=True)
        return self

    def import_pytorch(self: Self, path: Path, modules: Mapping[str, str] | None = None) -> Self:
        """Gives a built network the weights of a state_dict in a safetensors file. `modules` names
        the PyTorch modules of layers, as in {"dense1": "encoder.0"}."""
        self._change("model_import_pytorch", encode_path(path), encode_options(modules or {}))
        return self

    # ---- Your own loop ----

    def forward(self, x: Any, *, lengths: Any = None, training: bool = True) -> Array:
        """The last layer's output [rows, ..., outputs]. The pass is remembered for `backward`."""
        with self._lock:
            layout = self._layout()
            array = features(x, layout.column_names)[0]
            if isinstance(array, Sparse):
                raise Error("forward takes dense rows")
            axes = layout.axes(self._handle, "model", array.shape)
            output = np.empty((*axes, layout.outputs), layout.real)
            steps = optional(lengths, "lengths")
            self._change(
                "model_forward_ragged",
                view(array),
                view(steps),
                bool(training),
                view(output),
                keeps_layout=True,
            )
            self._forward_shape = array.shape
        return output

    def backward(self, output_gradient: Any, *, input_gradient: bool = False) -> Array | None:
        """Adds to the parameters' waiting gradients, given that of your loss with respect to the
        last `forward`'s output. Returns the gradient with respect to its x, if asked."""
        with self._lock:
            shape = getattr(self, "_forward_shape", 1)
            result = np.empty(shape, self._layout().real) if input_gradient else None
            given = numeric(output_gradient, "output_gradient")
            self._change("model_backward", view(given), view(result), keeps_layout=True)
        return result

    def gradient(self, name: str) -> Array:
        """The waiting gradient of a tensor, without penalties."""
        with self._lock:
            output = np.empty(*self._tensor_layouts().get(name, ([1], DTYPES[0])))
            self._read("model_get_gradient", encode(name, "the name"), view(output))
        return output

    def step(self) -> None:
        """Adds the penalties, clips, applies the optimizer and clears the waiting gradients."""
        self._change("model_step", keeps_layout=True)

    def clear_gradients(self) -> None:
        """Clears the waiting gradients without a step."""
        self._change("model_clear_gradients", keeps_layout=True)

    # ---- Copies and files ----

    def clone(self: Self) -> Self:
        """A copy of everything, which would go on training to the same bits."""
        other = type(self).__new__(type(self))
        with self._lock:
            vars(other).update(vars(self))
            other._adopt(self._copy_handle(), self._named_weights)
        return other

    __copy__ = clone

    def save(self, path: Path, *, checkpoint: bool = False) -> None:
        """Replaces the file in one step. A checkpoint also holds the training state."""
        with self._lock:
            self._code_weights_for_file()
            self._read("model_save_checkpoint" if checkpoint else "model_save", encode_path(path))

    def to_bytes(self, *, checkpoint: bool = False) -> bytes:
        """What `save` would write, for mlcore.from_bytes."""
        with self._lock:
            self._code_weights_for_file()
            return self._bytes(checkpoint)

    def _code_weights_for_file(self) -> None:
        if self._named_weights is not None and not self._has_weights():
            raise Error("a class_weight by names can be saved only after a fit", Status.STATE)
        self._code_weights(self._naming().classes)

    def _bytes(self, checkpoint: bool) -> bytes:
        start, size = ctypes.c_void_p(), ctypes.c_int64()
        try:
            self._read("model_save_memory", bool(checkpoint), byref(start), byref(size))
            return bytes((ctypes.c_char * size.value).from_address(start.value or 0))
        finally:
            function("free")(start)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = {k: v for k, v in vars(self).items() if k not in UNPICKLED}
            return {**state, "_file": self._bytes(True)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adopt(_handle_from(vars(self).pop("_file")), self._named_weights)


UNPICKLED = ("_lock", "_handle", "_predictor", "_cached_layout")


def _open_validation(validation: Any, naming: Naming, relay: Relay) -> Handle:
    if isinstance(validation, float):
        raise Error(f"validation takes rows; for a share, set validation_fraction={validation}")
    parts = validation if isinstance(validation, tuple) else (validation,)
    try:
        return as_rows(*parts, columns=naming.columns)._open(naming, relay)
    except Error as error:
        hint = (
            ""
            if isinstance(validation, (tuple, Dataset, Stream))
            else "; give a tuple (x, y) or a Dataset"
        )
        raise Error(f"validation: {error}{hint}", error.status) from None


def _handle_from(data: bytes) -> Handle:
    return make("model", "model_load_memory", data, len(data))


def adopt(handle: Handle) -> Model:
    """The Model of a C model, which knows its class weights by their labels alone."""
    model = Model.__new__(Model)
    model._adopt(handle)
    model._named_weights = split_weights(model.options)[1]
    return model


def load(path: Path) -> Model:
    """Reads a model file or a checkpoint."""
    return adopt(make("model", "model_load", encode_path(path)))


def from_bytes(data: bytes | bytearray | memoryview) -> Model:
    """Reads the bytes of a model file or a checkpoint."""
    return adopt(_handle_from(data if isinstance(data, bytes) else memoryview(data).tobytes()))
