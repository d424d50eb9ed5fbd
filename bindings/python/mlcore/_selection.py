"""Model selection: cross-validation, searches, curves, and bias and variance.

Each function takes a Dataset, or x and y with `sample_weight`, `groups` and `lengths`. Its other
keywords are the library's options, such as folds=10, metric="f1" and average="macro". The model is
not changed.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref
from typing import Any, NamedTuple, Union

import numpy as np

from ._arrays import Array, view
from ._callbacks import call_aside
from ._core import text_names
from ._dataset import Dataset, Naming, as_dataset
from ._labels import decode
from ._library import Error, Handle, call, call_for_json, function, make
from ._model import Model, adopt
from ._text import Names, encode_options, encode_space, parse_options

Space = Union[Mapping[str, object], Sequence[Mapping[str, object]]]


class Study:
    """How each candidate scored on each fold.

    study[key] is an array with a row for each candidate: "scores" [candidates, folds], "mean",
    "deviation", the same three after "training_", "rows", "fits", or a searched option's values.
    """

    __module__ = "mlcore"

    def __init__(self, handle: Handle, rows: Dataset, naming: Naming, model: Model | None) -> None:
        self._handle, self._rows, self._naming = handle, rows, naming
        summary = call_for_json("study_json", handle)
        names = text_names(naming.classes)
        self.metric: str = summary["metric"]
        self.folds: int = summary["folds"]
        self.candidates = [parse_options(c["options"], names) for c in summary["candidates"]]
        self.failures: list[str | None] = [c["failure"] for c in summary["candidates"]]
        self.best: int = summary["best"]
        self.best_options = self.candidates[self.best]
        self.best_score = float(self["mean"][self.best])
        self.best_model = model

    def __getitem__(self, key: str) -> Array:
        values = ctypes.POINTER(ctypes.c_double)()
        count = function("study_values")(self._handle, str(key).encode(), byref(values))
        if not count:
            raise KeyError(key)
        array = np.array(values[:count])
        return array.reshape(-1, self.folds) if key in ("scores", "training_scores") else array

    def __repr__(self) -> str:
        best = f", with {self.best_options}" if self.best_options else ""
        return f"<mlcore.Study on {self.folds} folds: {self.metric} {self.best_score:.4g}{best}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Study cannot be pickled or copied; its arrays and models can")

    # ---- After cross_validate with keep_models=True ----

    def model(self, fold: int) -> Model:
        """A copy of one fold's fitted model."""
        fold = min(max(operator.index(fold), -1), 2**62)
        return adopt(make("model", "study_model", self._handle, fold))

    def _labels(self) -> Array:
        labels = ctypes.POINTER(ctypes.c_int64)()
        count = function("study_classes")(self._handle, byref(labels))
        return np.array(labels[:count] if count else [], np.int64)

    @property
    def classes(self) -> Array:
        """The labels of all folds, in the order of predict_proba's columns."""
        return decode(self._labels(), self._naming.classes)

    def predict(self) -> Array:
        """Each row's prediction by the model that did not see it. A row that no fold held out gets
        NaN; if there is such a row among labels, the result is a masked array."""
        layout = self.model(0)._layout()
        output = layout.output("predict", (len(self._rows),))
        if layout.predicts == "quantities":
            return self._fill("study_predict", output)
        output[...] = untouched = np.iinfo(np.int64).min
        is_absent = self._fill("study_predict", output) == untouched
        labels = layout.decode("predict", np.where(is_absent, 0, output))
        masked: Callable[..., Array] = np.ma.MaskedArray
        return masked(labels, is_absent) if is_absent.any() else labels

    def predict_proba(self) -> Array:
        """The same for probabilities, which are 0 for a class that a fold never saw."""
        width = len(self._labels()) or self.model(0)._layout().outputs
        return self._fill("study_predict_proba", np.empty((len(self._rows), width)))

    def _fill(self, name: str, output: Array) -> Array:
        call(name, self._handle, self._rows._open(self._naming), view(output))
        return output


def _trial(model: Model, rows: Dataset) -> tuple[Handle, Naming]:
    """A copy of the model for these rows, so that the original is free meanwhile."""
    trial = model.clone()
    naming = trial._learn_naming(rows)
    trial._code_weights(naming.classes)
    return trial._handle, naming


def _encode(space: Space, names: Names) -> bytes:
    spaces = [space] if isinstance(space, Mapping) else list(space)
    if not all(isinstance(part, Mapping) for part in spaces):
        raise Error(f"a space is a dict of options and their values, not {space!r}")
    return encode_space(spaces, names)


def _study(
    name: str,
    model: Model,
    x: Any,
    y: Any,
    options: dict[str, object],
    space: Space | None = None,
    best: Handle | None = None,
) -> Study:
    weights, groups = options.pop("sample_weight", None), options.pop("groups", None)
    rows = as_dataset(x, y, weights, groups=groups, lengths=options.pop("lengths", None))
    trial, naming = _trial(model, rows)
    names, study = text_names(naming.classes), Handle("study")
    outputs: list[object] = [byref(study)]
    if name == "model_search":
        outputs.append(None if best is None else byref(best))
    texts = [] if space is None else [_encode(space, names)]
    texts.append(encode_options(options, names))
    call_aside(trial, name, *outputs, trial, rows._open(naming), *texts)
    return Study(study, rows, naming, None if best is None else adopt(best))


def cross_validate(model: Model, x: Any, y: Any = None, **options: object) -> Study:
    """Fits a fresh copy of the model on each fold, and scores it on the rows held out."""
    return _study("model_cross_validate", model, x, y, options)


def search(
    model: Model, space: Space, x: Any, y: Any = None, *, refit: bool = True, **options: object
) -> Study:
    """Cross-validates each combination in a space such as {"l2": [0.1, 1], "dense1.units": "4..8"},
    or in a list of spaces, or `draws` of them. `refit` fits `best_model` on all rows."""
    return _study("model_search", model, x, y, options, space, Handle("model") if refit else None)


def validation_curve(model: Model, space: Space, x: Any, y: Any = None, **options: object) -> Study:
    """Training and held-out scores for each value of the one option in the space."""
    return _study("model_validation_curve", model, x, y, options, space)


def learning_curve(model: Model, x: Any, y: Any = None, **options: object) -> Study:
    """Training and held-out scores for each of `sizes`: shares, or numbers, of training rows."""
    return _study("model_learning_curve", model, x, y, options)


class BiasVariance(NamedTuple):
    loss: float
    bias: float
    variance: float


def bias_variance(model: Model, train: Dataset, test: Dataset, **options: object) -> BiasVariance:
    """Of `rounds` fits to resamples of `train`, on `test`, in squared error or 0-1 loss."""
    train, test = as_dataset(train), as_dataset(test)
    trial, naming = _trial(model, train)
    rows = train._open(naming), test._open(naming, allows_new=True)
    parts = [ctypes.c_double() for _ in BiasVariance._fields]
    text = encode_options(options)
    call_aside(trial, "model_bias_variance", trial, *rows, text, *map(byref, parts))
    return BiasVariance(*(part.value for part in parts))
