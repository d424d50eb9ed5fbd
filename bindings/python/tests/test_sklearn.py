"""The estimators, by scikit-learn's own checks, beside its own estimators and in its tools."""

from __future__ import annotations

import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import Any
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, datasets, ensemble, linear_model, model_selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils import estimator_checks, estimator_html_repr

import mlcore
from mlcore.sklearn import Classifier, Clusterer, Regressor

X, Y = datasets.load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])
WEIGHTS = np.arange(len(X)) % 3
LAYERS: list[Any] = ["standardize", ("dense", {"units": 16, "activation": "relu"}), "dense"]
BRIEF: dict[str, Any] = {"epochs": 40, "learning_rate": 0.01}

# ---- check_estimator. docs/sklearn.md lists the same exceptions. ----

# These compare a fit to weighted rows with one to repeated rows in another order, to 7 digits.
# The last, from before scikit-learn 1.6, does so for weights of 0 and absent rows.
WEIGHT_IS_REPETITION = {
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
    "check_sample_weights_invariance",
}
ROW_ALONE = {"check_methods_subset_invariance"}
# These fit to 4 distinct rows.
FEW_ROWS = {"check_sample_weights_shape", "check_sample_weights_not_overwritten"}

CHECKED: list[tuple[Any, set[str]]] = [
    (Classifier(), set()),
    (Classifier(l1=0.5, multiclass="one_vs_all"), set()),
    (Classifier(steps=["impute", "standardize"], class_weight="balanced"), set()),
    (Classifier("adaline", ["standardize"]), set()),
    (Classifier("gaussian"), set()),
    (Classifier("gaussian", covariance="separate"), set()),
    (Classifier("naive_bayes"), set()),
    (Classifier("naive_bayes", distribution="bernoulli"), set()),
    (Classifier("network", LAYERS, precision="float64", **BRIEF), set()),
    (Regressor(), set()),
    (Regressor(l1=0.5), set()),
    (Regressor(loss="quantile", l2=1), set()),
    (Regressor("network", LAYERS, precision="float64", **BRIEF), set()),
    # float32 rounds the two fits differently, and a row alone otherwise than in a batch.
    (Classifier("network", LAYERS, **BRIEF), WEIGHT_IS_REPETITION | ROW_ALONE),
    (Regressor("network", LAYERS, **BRIEF), WEIGHT_IS_REPETITION | ROW_ALONE),
    # The order of the rows counts: for this rule, and once they fill several batches.
    (Regressor(optimizer="adam", batch_size=8, **BRIEF), WEIGHT_IS_REPETITION),
    (Classifier("perceptron"), WEIGHT_IS_REPETITION),
    # With 30 columns, 15 rows and no penalty, many weights are equally good.
    (Regressor(loss="huber"), WEIGHT_IS_REPETITION),
    # The first centres are drawn by the rows' places, so the clusters get other numbers.
    (Clusterer(clusters=3), WEIGHT_IS_REPETITION),
    # More clusters than distinct rows is an error.
    (Clusterer(), WEIGHT_IS_REPETITION | FEW_ROWS),
    # Columns of mean 100 and deviation 1 stall the descent, which is an error.
    (Classifier("adaline"), {"check_fit_check_is_fitted"}),
    # Negative counts are refused: one check wants other words for it, and one gives counts.
    (
        Classifier("naive_bayes", distribution="multinomial"),
        {"check_positive_only_tag_during_fit", "check_decision_proba_consistency"},
    ),
]


def name_of(check: Any) -> str:
    return name_of(check.func) if hasattr(check, "func") else str(check.__name__)


def checks_of(estimator: Any) -> Any:
    if hasattr(estimator_checks, "estimator_checks_generator"):
        return estimator_checks.estimator_checks_generator(estimator)
    return estimator_checks.check_estimator(estimator, generate_only=True)


@pytest.mark.parametrize("estimator, exceptions", CHECKED)
def test_passes_the_estimator_checks(estimator: Any, exceptions: set[str]) -> None:
    for instance, check in checks_of(estimator):
        if name_of(check) not in exceptions:
            try:
                check(instance)
            except SkipTest:
                assert name_of(check) == "check_array_api_input"  # needs SCIPY_ARRAY_API=1


@pytest.mark.parametrize("estimator", [Classifier(), Regressor(), Clusterer(clusters=2)])
def test_checks_the_names_of_columns(estimator: Any) -> None:
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


# ---- Beside scikit-learn's estimators ----


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("y", [NAMES[Y], Y == 1], ids=["three", "two"])
def test_classifier_agrees_with_logistic_regression(form: Any, y: Any) -> None:
    weights = {y[0]: 3.0}
    ours = Classifier(l2=2, class_weight=weights).fit(form(X), y, WEIGHTS)
    theirs = linear_model.LogisticRegression(
        C=0.5, class_weight=weights, solver="newton-cg", tol=1e-7
    ).fit(X, y, WEIGHTS)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_array_equal(ours.predict(form(X)), theirs.predict(X))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-2)
    assert_allclose(ours.decision_function(form(X)), theirs.decision_function(X), atol=1e-3)
    assert_allclose(ours.predict_proba(form(X)), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("y", [Y, X[:, 3:], X[:, 2:]], ids=["vector", "column", "two"])
def test_regressor_agrees_with_linear_regression(y: Any) -> None:
    ours = Regressor(steps=["standardize"]).fit(X[:, :2], y, WEIGHTS)
    theirs = linear_model.LinearRegression().fit(X[:, :2], y, WEIGHTS)
    for a, b in [
        (ours.coef_, theirs.coef_),
        (ours.intercept_, theirs.intercept_),
        (ours.predict(X[:, :2]), theirs.predict(X[:, :2])),
    ]:
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, atol=1e-10)


def test_clusterer_ends_at_a_fixed_point_of_kmeans_on_repeated_rows() -> None:
    ours = Clusterer(clusters=3, tolerance=0).fit(X, sample_weight=WEIGHTS)
    theirs = cluster.KMeans(3, init=ours.cluster_centers_, n_init=1).fit(X.repeat(WEIGHTS, 0))
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_array_equal(ours.labels_, theirs.predict(X))
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose([ours.inertia_, -ours.score(X, sample_weight=WEIGHTS)], theirs.inertia_)


# ---- In its tools ----


def test_grid_search_reaches_options_and_steps_in_two_processes() -> None:
    ours = make_pipeline(StandardScaler(), Regressor(steps=["polynomial"]))
    theirs = make_pipeline(StandardScaler(), PolynomialFeatures(), linear_model.Ridge())
    grids = [
        {"regressor__polynomial1__degree": [1, 3], "regressor__l2": [0.1, 10]},
        {"polynomialfeatures__degree": [1, 3], "ridge__alpha": [0.1, 10]},
    ]
    scores = [
        model_selection.GridSearchCV(pipeline, grid, n_jobs=jobs)
        .fit(X[:, :3], X[:, 3])
        .cv_results_["mean_test_score"]
        for pipeline, grid, jobs in zip([ours, theirs], grids, [2, 1])
    ]
    assert_allclose(np.sort(scores[0]), np.sort(scores[1]))


def test_grid_search_reaches_kinds_and_layers() -> None:
    grid = [{"kind": ["gaussian"]}, {"kind": ["network"], "steps": [LAYERS], "dense1__units": [5]}]
    search = model_selection.GridSearchCV(Classifier(), grid, cv=2, scoring="neg_log_loss")
    assert np.isfinite(search.fit(X, NAMES[Y]).cv_results_["mean_test_score"]).all()
    network = Classifier("network", LAYERS, epochs=1).set_params(dense1__units=5)
    assert clone(network).fit(X, Y).model_.tensors()["dense1.weights"].shape == (4, 5)
    assert LAYERS[1][1]["units"] == 16


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(Clusterer(clusters=6), Classifier()),
        ensemble.BaggingClassifier(Classifier(), n_estimators=3, random_state=0),
        ensemble.VotingClassifier([("a", Classifier()), ("b", Classifier("gaussian"))]),
        CalibratedClassifierCV(Classifier("perceptron", ["standardize"]), cv=2),
        RFE(Classifier(), n_features_to_select=2),
    ],
)
def test_serves_in_other_estimators(estimator: Any) -> None:
    assert model_selection.cross_val_score(estimator, X, NAMES[Y], cv=3).mean() > 0.8
    assert "Classifier" in estimator_html_repr(estimator.fit(X, Y))


# ---- The wrappers' own behaviour ----


def test_has_only_what_the_kind_can_do() -> None:
    assert not hasattr(Classifier("perceptron"), "predict_proba")
    assert not hasattr(Classifier(), "partial_fit") and not hasattr(Regressor(), "partial_fit")
    assert hasattr(Regressor(optimizer="sgd"), "partial_fit")
    assert not hasattr(Classifier("network", optimizer="lbfgs"), "partial_fit")
    assert not hasattr(Classifier(), "coef_")
    assert not hasattr(Classifier("naive_bayes").fit(X, Y), "coef_")


def test_partial_fits_go_on_through_pickles_and_new_options() -> None:
    ours = Classifier("network", LAYERS).partial_fit(X[:60], NAMES[Y[:60]], classes=NAMES)
    ours = pickle.loads(pickle.dumps(ours)).set_params(learning_rate=0.1).partial_fit(X, NAMES[Y])
    model = mlcore.Model("network").add("standardize").add("dense", **LAYERS[1][1]).add("dense")
    model.partial_fit(X[:60], NAMES[Y[:60]], classes=NAMES)
    model.set(learning_rate=0.1).partial_fit(X, NAMES[Y])
    assert_array_equal(ours.predict_proba(X), model.predict_proba(X))
    assert_array_equal(ours.classes_, NAMES)
    with pytest.raises(ValueError, match="cannot change the kind"):
        ours.set_params(kind="adaline").partial_fit(X, NAMES[Y])


@pytest.mark.parametrize(
    "y", [Y * 1.0, Y.astype("u1"), Y * 2**40, NAMES.astype(object)[Y], Y > 0]
)
def test_labels_come_back_in_their_own_type(y: Any) -> None:
    fitted = Classifier("network", LAYERS, **BRIEF).fit(X, y)
    assert fitted.classes_.dtype == fitted.predict(X).dtype == y.dtype
    assert fitted.score(X, y) > 0.9


def test_the_estimator_says_whether_whole_numbers_are_classes() -> None:
    y = np.arange(len(X)) // 2
    assert len(Classifier("network", LAYERS, epochs=1).fit(X, y).classes_) == 75
    assert Regressor("network", LAYERS, epochs=1).fit(X, Y).model_.classes is None


def test_a_lone_class_is_refused_by_name() -> None:
    with pytest.raises(ValueError, match="only one class, setosa"):
        Classifier().fit(X, NAMES[Y], sample_weight=Y == 0)


def test_the_model_file_keeps_names(tmp_path: Path) -> None:
    frame = pd.DataFrame(X, columns=list("abcd"))
    fitted = Classifier().fit(frame, pd.Series(NAMES[Y], dtype="category"))
    fitted.model_.save(tmp_path / "iris.safetensors")
    loaded = mlcore.load(tmp_path / "iris.safetensors")
    assert_array_equal(loaded.predict(frame[list("dcba")]), fitted.predict(frame))


@pytest.mark.parametrize(
    "estimator, message",
    [
        (Classifier(learning_rte=1), "did you mean learning_rate"),
        (Classifier("network", LAYERS, dense3__units=1), "dense3"),
        (Classifier("linear"), "a Classifier takes logistic"),
        (Classifier(steps=[StandardScaler()]), "a step is a name or a pair"),
        (Classifier("network", LAYERS, loss="mse", epochs=1), "loss=mse is for a Regressor"),
        (Regressor("network", LAYERS, loss="cross_entropy", epochs=1), "is for a Classifier"),
    ],
)
def test_bad_parameters_fail_the_fit(estimator: Any, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize("estimator", [Classifier("gaussian"), Regressor(), Clusterer(clusters=2)])
@pytest.mark.parametrize("dtype, order", [("f8", "C"), ("f4", "F"), ("u1", "C")])
def test_large_inputs_are_not_copied(estimator: Any, dtype: str, order: Any) -> None:
    x = np.random.default_rng(0).integers(0, 9, (4000, 100)).astype(dtype, order)
    tracemalloc.start()
    estimator.fit(x, x[:, 0] > 4).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_the_package_alone_does_not_import_scikit_learn() -> None:
    program = "import sys, mlcore; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_column_of_weights_is_not_broadcast_in_a_score():
    x = np.arange(20.0).reshape(10, 2)
    clusterer = Clusterer(clusters=2).fit(x)
    assert clusterer.score(x, sample_weight=[2] * 10) == pytest.approx(-2 * clusterer.inertia_)
    with pytest.raises(ValueError):
        clusterer.score(x, sample_weight=np.ones((10, 1)))
