"""Models as scikit-learn's estimators. Nothing else in the package imports scikit-learn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar, Union

import numpy as np
from sklearn import base
from sklearn.utils import multiclass, validation
from sklearn.utils.metaestimators import available_if

from ._arrays import Array
from ._dataset import Dataset
from ._library import Error, Status
from ._model import Model

__all__ = ["Classifier", "Clusterer", "Regressor"]

Self = TypeVar("Self", bound="_Estimator")
Method = TypeVar("Method", bound=Callable[..., Any])
Steps = Sequence[Union[str, tuple[str, Mapping[str, object]]]]

_SOLVERS = ("auto", "lbfgs", "newton", "normal_equation", "active_set", "interior_point")

# The library looks for values that are not finite as it reads them, which spares a pass.
if hasattr(validation, "validate_data"):
    _validate_data, _UNCHECKED = validation.validate_data, {"ensure_all_finite": False}
else:  # before scikit-learn 1.6
    _validate_data, _UNCHECKED = base.BaseEstimator._validate_data, {"force_all_finite": False}


def _only_if(condition: Callable[[Any], bool]) -> Callable[[Method], Method]:
    """Hides a method from hasattr, which is how scikit-learn asks what an estimator can do."""
    decorator: Callable[[Method], Method] = available_if(condition)
    return decorator


@contextmanager
def _standard_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise (MemoryError if error.status == Status.MEMORY else ValueError)(str(error)) from error


def _pairs(steps: Steps) -> list[Any]:
    listed = [steps] if isinstance(steps, str) else steps or ()
    return [(step, {}) if isinstance(step, str) else step for step in listed]


def _set(model: Model, options: Mapping[str, object]) -> Model:
    return model.set({key.replace("__", "."): value for key, value in options.items()})


class _Estimator(base.BaseEstimator):  # type: ignore[misc]
    """Its parameters are `kind`, `steps`, and whichever `options` it has been given."""

    _kinds: ClassVar[tuple[str, ...]]
    model_: Model

    def __init__(self, kind: str, steps: Steps, options: dict[str, object]) -> None:
        self.kind = kind
        self.steps = steps
        self.options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"kind": self.kind, "steps": self.steps, **self.options}

    def set_params(self: Self, **params: Any) -> Self:
        """A step's options are spelt dense1__units. The next fit checks the names and values."""
        self.kind = params.pop("kind", self.kind)
        self.steps = params.pop("steps", self.steps)
        self.options = {**self.options, **params}
        return self

    # ---- What it can do ----

    def _takes_partial_fits(self) -> bool:
        default = "auto" if self.kind in ("linear", "logistic") else None
        return (self.options.get("optimizer") or default) not in _SOLVERS

    def _takes_nan(self) -> bool:
        return any(isinstance(step, Sequence) and "impute" in step for step in _pairs(self.steps))

    def _takes_counts(self) -> bool:
        return self.options.get("distribution") == "multinomial" and not self.steps

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._takes_nan()
        tags.input_tags.positive_only = self._takes_counts()
        return tags

    def _more_tags(self) -> dict[str, bool]:
        """The same before scikit-learn 1.6."""
        return {"allow_nan": self._takes_nan(), "requires_positive_X": self._takes_counts()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    # ---- Fitting ----

    def _validate(self, *arrays: Any, **settings: object) -> Any:
        return _validate_data(
            self, *arrays, accept_sparse="csr", allow_nd=True, **_UNCHECKED, **settings
        )

    def _new_model(self, defaults: Mapping[str, object]) -> Model:
        if self.kind not in self._kinds:
            kinds = ", ".join(self._kinds)
            raise ValueError(f"kind={self.kind!r}: a {type(self).__name__} takes {kinds}")
        model = Model(self.kind)
        for step in _pairs(self.steps):
            if not (isinstance(step, Sequence) and len(step) == 2 and isinstance(step[1], Mapping)):
                raise ValueError(f"a step is a name or a pair (name, options), not {step!r}")
            model.add(step[0], **step[1])
        given = {key: value for key, value in self.options.items() if value is not None}
        return _set(model, {**defaults, **given})

    def _spelling(self) -> dict[str, str]:
        return {key: repr(value) for key, value in self.get_params().items()}

    def _present_model(self) -> Model:
        """The fitted model, with the options that have been set since."""
        changed = dict(self._spelling().items() - self._fitted_spelling.items())
        if "kind" in changed or "steps" in changed:
            raise ValueError("partial_fit cannot change the kind or the steps: call fit")
        if changed:
            _set(self.model_, {key: self.options[key] for key in changed})
        return self.model_

    def _begin(self, is_partial: bool) -> bool:
        """Whether this fit starts afresh."""
        if not is_partial and hasattr(self, "model_"):
            del self.model_
        return not hasattr(self, "model_")

    def _train(
        self, X: Any, y: Any, weights: Any, is_partial: bool, classes: Any = None, **defaults: str
    ) -> Model:
        if np.isscalar(weights):
            weights = np.full(X.shape[0], weights)
        with _standard_errors():
            rows = Dataset(X, y, sample_weight=weights, classes=classes)
            rows._columns = tuple(getattr(self, "feature_names_in_", ()))
            model = self._present_model() if hasattr(self, "model_") else self._new_model(defaults)
            self._fitted_spelling: dict[str, str] = self._spelling()
            return model.partial_fit(rows) if is_partial else model.fit(rows)

    # ---- Predicting ----

    def _apply(self, verb: Callable[[Model, Any], Array], X: Any) -> Array:
        if not hasattr(self, "model_"):
            validation.check_is_fitted(self)
        # Validation would return such an array as it is, in longer than a row takes to predict.
        is_ready = (
            type(X) is np.ndarray
            and X.dtype.kind in "fiu"
            and X.shape[1:] == (self.n_features_in_,)
            and X.size > 0
            and not hasattr(self, "feature_names_in_")
        )
        with _standard_errors():
            return verb(self.model_, X if is_ready else self._validate(X, reset=False))

    def _coefficients(self) -> tuple[Array, Array]:
        validation.check_is_fitted(self)
        try:
            return self.model_.coefficients()
        except Error as error:
            raise AttributeError(str(error)) from error


class Classifier(base.ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier, such as Classifier("logistic", ["standardize"], l2=0.5).

    `steps` lists transforms and layers, each a name or a pair (name, options). A fit leaves the
    mlcore.Model in `model_`.
    """

    _kinds = ("logistic", "perceptron", "adaline", "gaussian", "naive_bayes", "network")

    def __init__(self, kind: str = "logistic", steps: Steps = (), **options: object) -> None:
        super().__init__(kind, steps, options)

    def _gives_probabilities(self) -> bool:
        return self.kind not in ("perceptron", "adaline")

    def _takes_several_labels(self) -> bool:
        if self.options.get("class_weight") not in (None, "none"):
            return False
        if self.kind == "network":
            return self.options.get("loss") != "cross_entropy"
        return self.kind == "logistic" and self.options.get("multiclass") != "one_vs_all"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._takes_several_labels()
        tags.classifier_tags.poor_score = self._takes_counts()  # on the checks' normal clouds
        return tags

    def _more_tags(self) -> dict[str, bool]:
        return {"multilabel": self._takes_several_labels(), "poor_score": self._takes_counts()}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Classifier:
        """y holds a label for each row, or a column of 0 and 1 for each of several labels."""
        return self._learn(X, y, sample_weight, is_partial=False)

    @_only_if(_Estimator._takes_partial_fits)
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Classifier:
        """One more epoch. The first call needs `classes` only if its rows lack some."""
        return self._learn(X, y, sample_weight, is_partial=True, classes=classes)

    def _learn(
        self, X: Any, y: Any, weights: Any, is_partial: bool, classes: Any = None
    ) -> Classifier:
        is_first = self._begin(is_partial)
        X, y = self._validate(X, y, reset=is_first, multi_output=self._takes_several_labels())
        y = y.toarray() if hasattr(y, "toarray") else y
        if y.shape[1:] > (1,):
            if not multiclass.is_multilabel(y):
                raise ValueError("a y of several columns must hold only 0 and 1")
            defaults = {"loss": "binary_cross_entropy"} if self.kind == "network" else {}
            model = self._train(X, y, weights, is_partial, None, **defaults)
        else:
            y = validation.column_or_1d(y, warn=True) if y.ndim > 1 else y
            labels, classes = _labels(y), None if classes is None else _labels(classes)
            if classes is None and is_first and self.kind == "network" and y.dtype.kind in "iuf":
                classes = np.unique(labels)  # or it would doubt that many numbers are classes
            model = self._train(X, labels, weights, is_partial, classes)
        if is_first:
            if model.description["predicts"] == "quantities":
                raise ValueError(f"loss={model.description['loss']} is for a Regressor")
            self._label_type = y.dtype if y.dtype.kind != "U" else np.dtype(str)
            known = model.classes
            self.classes_ = (
                np.arange(y.shape[1]) if known is None else known.astype(self._label_type)
            )
            self.model_ = model
        return self

    def predict(self, X: Any) -> Array:
        """Labels [rows], or 0 and 1 [rows, labels]."""
        return self._apply(Model.predict, X).astype(self._label_type, copy=False)

    @_only_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """[rows, classes], in the order of `classes_`."""
        return self._apply(Model.predict_proba, X)

    def decision_function(self, X: Any) -> Array:
        """Logits or margins [rows, classes]; with two classes [rows], positive for the second."""
        scores = self._apply(Model.predict_scores, X)
        is_pair = scores.shape[1:] == (2,) and self.model_.classes is not None
        return np.asarray(scores[:, 1] - scores[:, 0]) if is_pair else scores

    @property
    def coef_(self) -> Array:
        """Of a linear kind: [classes, features], or with two classes [1, features]."""
        return self._coefficients()[0].T

    @property
    def intercept_(self) -> Array:
        return self._coefficients()[1]


def _labels(values: Any) -> Array:
    """As integers, bools or text."""
    array = np.asarray(values)
    if array.dtype.kind in "biuU" or (array.size and isinstance(array.flat[0], str)):
        return array
    multiclass.check_classification_targets(array)
    return array.astype(np.int64)


class Regressor(base.MultiOutputMixin, base.RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor, such as Regressor("linear", [("polynomial", {"degree": 3})], l2=0.5).

    `steps` lists transforms and layers, each a name or a pair (name, options). A fit leaves the
    mlcore.Model in `model_`.
    """

    _kinds = ("linear", "network")

    def __init__(self, kind: str = "linear", steps: Steps = (), **options: object) -> None:
        super().__init__(kind, steps, options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        """y is [rows] or [rows, targets]."""
        return self._learn(X, y, sample_weight, is_partial=False)

    @_only_if(_Estimator._takes_partial_fits)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        """One more epoch."""
        return self._learn(X, y, sample_weight, is_partial=True)

    def _learn(self, X: Any, y: Any, weights: Any, is_partial: bool) -> Regressor:
        is_first = self._begin(is_partial)
        X, y = self._validate(X, y, reset=is_first, multi_output=True, y_numeric=True)
        # A network would take integers for classes.
        y = y if y.dtype.kind == "f" else y.astype(np.float64)
        model = self._train(X, y, weights, is_partial)
        if is_first:
            if model.description["predicts"] != "quantities":
                raise ValueError(f"loss={model.description['loss']} is for a Classifier")
            self._target_shape, self.model_ = y.shape[1:], model
        return self

    def predict(self, X: Any) -> Array:
        """In float64, and shaped as y was."""
        values = self._apply(Model.predict, X)
        return values.reshape(len(values), *self._target_shape).astype(np.float64, copy=False)

    @property
    def coef_(self) -> Array:
        """Of a linear model: [features] or [targets, features]."""
        return self._coefficients()[0].T.reshape(*self._target_shape, -1)

    @property
    def intercept_(self) -> Array | float:
        intercepts = self._coefficients()[1]
        return intercepts if self._target_shape else float(intercepts[0])


class Clusterer(base.ClusterMixin, base.TransformerMixin, _Estimator):  # type: ignore[misc]
    """A clusterer, such as Clusterer("kmeans", ["standardize"], clusters=5).

    `steps` lists transforms, each a name or a pair (name, options); centres and distances are in
    the units that these give. A fit leaves the mlcore.Model in `model_`.
    """

    _kinds = ("kmeans",)

    def __init__(self, kind: str = "kmeans", steps: Steps = (), **options: object) -> None:
        super().__init__(kind, steps, options)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Clusterer:
        """y is ignored."""
        return self._learn(X, sample_weight, is_partial=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Clusterer:
        """One mini-batch, which `labels_` and `inertia_` then describe."""
        return self._learn(X, sample_weight, is_partial=True)

    def _learn(self, X: Any, weights: Any, is_partial: bool) -> Clusterer:
        is_first = self._begin(is_partial)
        fewest = 2 if is_first and self.options.get("clusters") != 1 else 1
        X = self._validate(X, reset=is_first, ensure_min_samples=fewest)
        model = self._train(X, None, weights, is_partial)
        with _standard_errors():
            self.labels_ = model.predict(X)
        self.inertia_: float = model.report["inertia"]
        self.cluster_centers_ = model.tensors()["centres"]
        self.model_ = model
        return self

    def predict(self, X: Any) -> Array:
        """The number of each row's nearest centre."""
        return self._apply(Model.predict, X)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre, [rows, clusters]."""
        scores = self._apply(Model.predict_scores, X)
        np.sqrt(np.abs(scores, out=scores), out=scores)
        return scores.reshape(len(scores), -1)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        losses = self._apply(Model.row_losses, X)
        weights = validation._check_sample_weight(sample_weight, losses)
        return -float(np.sum(losses * weights))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        validation.check_is_fitted(self)
        return np.array([f"cluster{i}" for i in range(len(self.cluster_centers_))], object)
