"""What lies under Model's verbs: the C model, its lock, and the naming of its rows."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from ._callbacks import Relay
from ._dataset import Dataset, Naming, Stream, as_rows
from ._labels import BOOLS
from ._library import Error, Handle, Status, call, call_for_json, function, make
from ._predictor import Layout, Predictor
from ._text import Names, encode_options, parse_options, word

REGRESSION_LOSSES = ("mse", "mae", "huber", "quantile")


def text_names(names: Names) -> Names:
    return () if names == BOOLS else names


class Core:
    """Every call on the C model holds the lock, so threads take turns. The thread that holds it can
    come back through a callback, a stream or a signal handler; the model is then `_is_calling` and
    refuses changes. A fit has its weights in place only for its callback, while `_is_observed`."""

    def _adopt(self, handle: Handle, named_weights: dict[Any, Any] | None = None) -> None:
        self._lock = threading.RLock()
        self._handle = handle
        self._is_calling = self._is_changing = self._is_observed = False
        self._predictor: Predictor | None = None
        self._cached_layout: Layout | None = None
        # A class_weight whose keys are text, which each fit codes by the names that it meets.
        self._named_weights = named_weights
        _living.add(self)

    def _description(self) -> dict[str, Any]:
        with self._lock:
            return dict(call_for_json("model_description_json", self._handle))

    def _check_settled(self) -> None:
        """This and the methods below need the lock to be held."""
        if self._is_changing and not self._is_observed:
            raise Error(
                "during a fit only its callback can use the model, not a stream or a signal "
                "handler; a handler can raise an exception, and the model be used after that",
                Status.STATE,
            )

    def _layout(self) -> Layout:
        self._check_settled()
        layout = self._cached_layout or Layout(self._description())
        if not self._is_calling:
            self._cached_layout = layout
        return layout

    def _has_weights(self) -> bool:
        return bool(function("model_outputs")(self._handle))

    def _ignores_labels(self, rows: Dataset | Stream) -> bool:
        """Whether the rows have named labels, which a model of clusters has no use for."""
        are_named = isinstance(rows, Dataset) and bool(rows._naming().classes)
        return are_named and self._has_weights() and self._layout().loss == "distance"

    def _naming(self) -> Naming:
        if not any(function(f"model_{n}_name")(self._handle, 0) for n in ("class", "column")):
            return Naming()
        description = self._description()
        return Naming(tuple(description["column_names"]), tuple(description["class_names"]))

    def _known_rows(self, *arguments: Any, relay: Relay | None = None, new: bool = False) -> Handle:
        """The arguments of as_rows, named as the model knows them; `new` labels may be allowed."""
        naming = self._naming()
        rows = as_rows(*arguments, columns=naming.columns)
        if not naming.classes and self._ignores_labels(rows):
            naming = naming._replace(classes=rows._naming().classes)
        return rows._open(naming, relay, allows_new=new)

    def _learn_naming(self, rows: Dataset | Stream) -> Naming:
        """The naming of a model that starts afresh on these rows."""
        naming = rows._naming()
        if naming.classes:
            description = self._description()
            loss = parse_options(description["options"]).get("loss")
            if loss == "ctc" and isinstance(rows, Dataset) and rows._y and rows._y.values.ndim == 1:
                raise Error("loss=ctc takes a list of labels for each row, such as list(word)")
            if description["kind"] == "linear" or loss in REGRESSION_LOSSES:
                if naming.classes != BOOLS:
                    raise Error("y holds text, but the model predicts quantities", Status.DATA)
                return Naming(naming.columns)
        return naming

    def _code_weights(self, names: Names) -> None:
        if self._named_weights is not None:
            if not text_names(names):
                raise Error("class_weight names classes, but y holds no text", Status.OPTION)
            coded = encode_options({"class_weight": self._named_weights}, names)
            if coded not in self._description()["options"].encode().split():
                self._change("model_set", coded)

    def _change(self, name: str, *arguments: object, keeps_layout: bool = False) -> None:
        with self._lock:
            if self._is_calling:
                raise Error("a model cannot be changed from its own callback", Status.STATE)
            self._predictor = None
            if not keeps_layout:
                self._cached_layout = None
            try:
                self._is_calling = self._is_changing = True
                call(name, self._handle, *arguments)
            finally:
                self._is_calling = self._is_changing = False

    def _read(self, name: str, *arguments: object) -> None:
        with self._lock:
            self._check_settled()
            was_calling = self._is_calling
            try:
                self._is_calling = True
                call(name, self._handle, *arguments)
            finally:
                self._is_calling = was_calling

    def _copy_handle(self) -> Handle:
        with self._lock:
            self._check_settled()
            handle = make("model", "model_clone", self._handle)
        call("model_set_callback", handle, None, None)
        return handle


def split_weights(options: Mapping[str, Any]) -> tuple[bytes, dict[Any, Any] | None]:
    """The options as text, and apart from them a class_weight whose keys are text."""
    weights: Any = options.get("class_weight")
    if not hasattr(weights, "items") or not any(isinstance(k, str) for k, _ in weights.items()):
        return encode_options(options), None
    for _, weight in weights.items():
        word("class_weight", weight)
    return encode_options({**options, "class_weight": None}), dict(weights.items())


_living: weakref.WeakSet[Core] = weakref.WeakSet()


class _Lost:
    """The lock of a model that a fork caught halfway through a change."""

    def __enter__(self) -> None:
        raise Error("another thread was changing the model when this process forked", Status.STATE)

    def __exit__(self, *_: object) -> None:
        pass


def _after_fork() -> None:
    """The threads that held locks do not exist in the child."""
    for model in _living:
        lock: Any = model._lock
        if isinstance(lock, _Lost):
            continue
        if lock.acquire(blocking=False):
            lock.release()
        elif model._is_changing:
            model._handle.value = None
            setattr(model, "_lock", _Lost())
        else:
            model._lock, model._is_calling = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
