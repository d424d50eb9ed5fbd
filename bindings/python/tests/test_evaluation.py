"""Metrics, splits, studies and the optimizer module, against plain loops."""

import numpy as np
import pytest

import mlcore
from mlcore import Dataset, Error, Model

RANDOM = np.random.default_rng(2)
X = RANDOM.normal(size=(90, 2))
Y = X[:, 0] ** 2 + 0.1 * RANDOM.normal(size=90)
NAMES = np.where(X[:, 0] + RANDOM.normal(size=90) > 0, "no", "maybe")


def test_metrics_of_named_labels():
    truth, predicted = ["b", "b", "c", "a"], ["b", "c", "c", "c"]
    assert mlcore.metric("accuracy", truth, predicted, [1, 1, 2, 0]) == 0.75
    assert mlcore.metric("precision", truth[:3], predicted[:3], positive="c") == 0.5
    assert mlcore.confusion_matrix(truth, predicted).tolist() == [[0, 0, 1], [0, 1, 1], [0, 0, 1]]
    assert mlcore.confusion_matrix(truth, predicted, classes=list("cba"))[:, 0].tolist() == [1] * 3
    loss = mlcore.metric("log_loss", ["a"], [[0.2, 0.8]], classes=["b", "a"])
    assert loss == pytest.approx(-np.log(0.8))
    assert mlcore.metric("roc_auc", ["a", "b", "b"], [2, 1, 3]) == 0.5
    assert mlcore.metric("f1", [True, False], [1, 0]) == 1
    assert mlcore.metric("mae", [1, 2], [2, 4]) == 1.5
    for numbers in [0, 1, 1, 1], [0.0, 1.0, 1.0, 1.0]:
        with pytest.raises(Error, match="numbers"):
            mlcore.metric("accuracy", truth, numbers)


def test_text_is_neither_a_quantity_nor_a_score():
    x, y = np.arange(20.0), ["no", "yes"] * 10
    model = Model("logistic").fit(x, y)
    for call in (
        lambda: mlcore.metric("mse", y, y),
        lambda: mlcore.metric("roc_auc", y, y),
        lambda: model.score(x, y, metric="r2"),
        lambda: mlcore.cross_validate(model, x, y, metric="mae"),
    ):
        with pytest.raises(Error, match="text"):
            call()


def test_splits_keep_groups_whole():
    groups = np.array(list("abcdefghij") * 9)
    parts = Dataset(X, NAMES, groups=groups).split(validation=0.2, test=0.1)
    assert [len(part) for part in parts] == [63, 18, 9]
    assert sum(len(set(groups[part.rows])) for part in parts) == 10
    assert np.array_equal(parts[1].targets, NAMES[parts[1].rows])
    assert [len(part) for part in parts[0].subset(slice(50)).split(grouped=False)] == [40, 10]


def test_cross_validation_is_a_loop_over_the_folds():
    model, rows = Model("logistic", class_weight={"no": 3}), Dataset(X, NAMES)
    options = {"metric": "recall", "positive": "maybe"}
    study = mlcore.cross_validate(model, X, NAMES, folds=3, keep_models=True, **options)
    assert model.classes is None and study.classes.tolist() == ["maybe", "no"]
    for fold in range(3):
        train, held = rows.fold(fold, folds=3)
        model.fit(train)
        assert study["scores"][0, fold] == model.score(held, **options)
        assert np.array_equal(study.predict()[held.rows], model.predict(held))
        assert np.allclose(study.predict_proba()[held.rows], study.model(fold).predict_proba(held))


def test_rows_that_no_fold_held_out_have_no_prediction():
    options = {"split": "forward", "folds": 2, "keep_models": True}
    labels = mlcore.cross_validate(Model("logistic"), X, NAMES, **options).predict()
    values = mlcore.cross_validate(Model("linear"), X, Y, **options).predict()
    assert np.array_equal(labels.mask, np.isnan(values)) and labels.mask.sum() == 30


def test_searches_and_curves():
    model = Model("linear").add("polynomial")
    study = mlcore.search(model, {"polynomial1.degree": range(1, 3), "l2": "log(0.1,1000,2)"}, X, Y)
    assert study.best_options == {"polynomial1.degree": 2, "l2": pytest.approx(0.1)}
    assert study.best_model.score(X, Y) > 0.98 and study["scores"].shape == (4, 5)
    curve = mlcore.validation_curve(model, {"l2": np.array([1, 100])}, X, Y, metric="mse")
    assert curve["l2"].tolist() == [1, 100] and np.diff(curve["training_mean"]) > 0
    assert mlcore.learning_curve(model, X, Y, sizes=[20, 40])["rows"].tolist() == [20, 40]
    parts = mlcore.bias_variance(model, *Dataset(X, Y).split(), rounds=5)
    assert parts.loss == pytest.approx(parts.bias + parts.variance)


def test_spaces_hold_pairs_and_alternatives_but_nothing_else():
    weights = {"no": 2, "maybe": 3}
    spaces = [{"class_weight": [weights]}, {"l2": 2, "class_weight": [None, "balanced"]}]
    study = mlcore.search(Model("logistic"), spaces, X, NAMES, refit=False)
    assert [c["class_weight"] for c in study.candidates] == [weights, None, "balanced"]
    for values in "1;l1=1", ["1|2"], "1 l1=1", []:
        with pytest.raises(Error):
            mlcore.search(Model("logistic"), {"l2": values}, X, NAMES)


def bowl(x):
    return np.sum((x - 3) ** 2), 2 * (x - 3)


def test_minimising_and_checking():
    start = np.zeros((2, 2))
    minimum = mlcore.minimize(bowl, start)
    assert np.allclose(minimum.x, np.full((2, 2), 3)) and minimum.stop == "converged"
    assert not start.any() and mlcore.gradient_check(bowl, start)[0] < 1e-6
    assert mlcore.gradient_check(lambda x: (bowl(x)[0], bowl(x)[1] * [1, 2]), [0, 0])[1] == 1
    with pytest.raises(Error, match="shape"):
        mlcore.minimize(lambda x: (0, [1]), [0, 0])
    with pytest.raises(ZeroDivisionError):
        mlcore.gradient_check(lambda x: 1 / 0, [0])


def test_an_optimizer_steps_in_place():
    optimizer, weights = mlcore.Optimizer("sgd", 2, learning_rate=0.5), np.ones(2, "f4")
    optimizer.step(weights, [1, 2])
    optimizer.set(learning_rate=2)
    optimizer.step(weights, weights)
    assert weights.tolist() == [-0.5, 0] and optimizer.learning_rate == 2
    for wrong in np.ones(3, "f4"), np.ones(4, "f4")[::2], np.frombuffer(bytes(8), "f4"), [1, 2]:
        with pytest.raises(Error):
            optimizer.step(wrong, wrong)
