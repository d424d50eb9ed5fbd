"""Metrics of predictions that are already at hand."""

from __future__ import annotations

from ctypes import byref, c_double
from typing import Any

import numpy as np

from ._arrays import Array, check_order, optional, view
from ._labels import Labels, labels, sequences
from ._library import Error, Status, call
from ._text import Names, encode_metric


def _coded(
    truth: Any, predicted: Any, classes: Any, are_scores: bool = False
) -> tuple[list[Array | None], Names]:
    """The three, with the labels among them that are text coded alike, in sorted order."""
    parts = [labels(truth, "truth"), labels(predicted, "predicted")]
    parts += [] if classes is None else [labels(classes, "classes")]
    names = tuple(sorted({name for part in parts if part.is_text for name in part.names}))

    def code(part: Labels, name: str) -> Array:
        if are_scores and name == "predicted":
            if part.is_text:
                raise Error("predicted holds text, but the metric needs scores", Status.DATA)
            return part.values
        return part.coded_by(names, name)

    return [*map(code, parts, ("truth", "predicted", "classes")), None][:3], names


def _compare_sequences(text: bytes, truth: Any, predicted: Any, weights: Array | None) -> float:
    """Both sides are coded together, so that their labels agree."""
    (codes, _), lengths = sequences([*truth, *predicted], "truth or predicted")
    rows, value = len(truth), c_double()
    arrays = (codes[:rows], lengths[:rows], codes[rows:], lengths[rows:], weights)
    call("sequence_metric", byref(value), text, *map(view, arrays))
    return value.value


def metric(
    name: str,
    truth: Any,
    predicted: Any,
    sample_weight: Any = None,
    *,
    classes: Any = None,
    **options: object,
) -> float:
    """Such as metric("f1", y, labels, average="macro"). `classes` lists the labels in the order of
    the columns of predicted probabilities; by default they are those that occur, ascending."""
    check_order(truth, "truth", predicted=predicted, sample_weight=sample_weight)
    if name in ("edit_distance", "label_error_rate") and classes is None:
        weights = optional(sample_weight, "sample_weight")
        return _compare_sequences(encode_metric(name, options, ()), truth, predicted, weights)
    (first, second, listed), names = _coded(
        truth, predicted, classes, name in ("log_loss", "roc_auc")
    )
    arrays = (first, second, optional(sample_weight, "sample_weight"), listed)
    value = c_double()
    call("metric", byref(value), encode_metric(name, options, names), *map(view, arrays))
    return value.value


def confusion_matrix(
    truth: Any, predicted: Any, sample_weight: Any = None, *, classes: Any = None
) -> Array:
    """Element [i, j] is the weight of the rows of class i that were predicted as class j."""
    check_order(truth, "truth", predicted=predicted, sample_weight=sample_weight)
    (first, second, listed), _ = _coded(truth, predicted, classes)
    assert first is not None and second is not None
    if listed is None:
        listed = np.union1d(first, second)
    weights = optional(sample_weight, "sample_weight")
    output = np.empty((len(listed), len(listed)), np.int64 if weights is None else np.float64)
    call("confusion_matrix", *map(view, (output, first, second, weights, listed)))
    return output
