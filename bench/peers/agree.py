"""Shows that mlcore and a tightly converged scikit-learn agree, on seeded random problems."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import cluster, discriminant_analysis, impute, linear_model, metrics, naive_bayes
from sklearn import model_selection, preprocessing
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import mlcore
from mlcore import Model
from spelling import fit_transform, metric, model_of

TOLERANCE = 1e-6

# A name, mlcore's answer and scikit-learn's.
Comparisons = Iterator[tuple[str, Any, Any]]


@dataclass(frozen=True)
class Problem:
    x: Any  # correlated columns of unlike spreads and means, a fifth of the values 0
    quantities: Any
    labels: Any
    weights: Any
    penalty: float

    @staticmethod
    def draw(seed: int, classes: int) -> "Problem":
        random = np.random.default_rng(seed)
        rows, columns = random.integers(300, 1500), random.integers(3, 20)
        hidden = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1)) / 2
        x = (hidden + random.normal(size=columns)) * 10 ** random.uniform(-0.5, 0.5, columns)
        x[random.random(x.shape) < 0.2] = 0
        signal = hidden @ random.normal(size=(columns, classes)) / columns**0.5
        return Problem(
            x,
            signal[:, 0] + random.normal(size=rows),
            np.argmax(signal + random.gumbel(size=signal.shape), axis=1),
            random.uniform(0.2, 3, rows),
            float(10 ** random.uniform(-0.5, 1.3)),
        )


def coefficients(name: str, ours: Model, theirs: Any) -> Comparisons:
    weights, intercept = ours.coefficients()
    yield f"{name}: weights", weights, np.atleast_2d(theirs.coef_).T
    yield f"{name}: intercept", intercept, theirs.intercept_


def regressions(case: Problem) -> Comparisons:
    x, y, weights, penalty = case.x, case.quantities, case.weights, case.penalty
    scaled, tight = penalty / weights.sum(), {"tol": 1e-14, "max_iter": 1_000_000}
    pairs = {
        "least squares": ("", linear_model.LinearRegression()),
        "ridge": (f"l2={penalty}", linear_model.Ridge(penalty)),
        "lasso": (f"l1={5 * penalty}", linear_model.Lasso(5 * scaled, **tight)),
        "elastic net": (
            f"l1={3 * penalty} l2={penalty}",
            linear_model.ElasticNet(4 * scaled, l1_ratio=0.75, **tight),
        ),
        "quantile": (
            "loss=quantile quantile=0.8",
            linear_model.QuantileRegressor(quantile=0.8, alpha=0),
        ),
    }
    for name, (options, theirs) in pairs.items():
        theirs.fit(x, y, sample_weight=weights)
        for form, rows in (("", x), (", sparse", csr_matrix(x))):
            ours = model_of(f"linear {options}").fit(rows, y, weights)
            yield from coefficients(name + form, ours, theirs)
            if "l1" in options:
                yield f"{name}{form}: zeros", ours.coefficients()[0] == 0, theirs.coef_ == 0


def logistic_peer(l1: float, l2: float) -> Any:
    return linear_model.LogisticRegression(
        C=1 / (l1 + l2) if l1 + l2 else np.inf,
        l1_ratio=l1 / (l1 + l2) if l1 else 0,
        solver="saga" if l1 else "newton-cholesky",
        tol=1e-12,
        max_iter=100_000 if l1 else 200,
    )


def logistics(case: Problem) -> Comparisons:
    x, y, weights, penalty = case.x, case.labels, case.weights, case.penalty
    kind = "logistic" if y.max() == 1 else "softmax"
    for name, l1, l2 in (
        ("", 0, 0),
        (" l2", 0, penalty),
        (" l1", penalty, 0),
        (" l1 and l2", penalty, penalty),
    ):
        theirs = logistic_peer(l1, l2).fit(x, y, sample_weight=weights)
        # A softmax does not change if all classes move together.
        if kind == "softmax":
            theirs.intercept_ -= theirs.intercept_.mean()
            theirs.coef_ -= 0 if l1 + l2 else theirs.coef_.mean(axis=0)
        for form, rows, options in (
            ("", x, ""),
            (", sparse", csr_matrix(x), ""),
            (", lbfgs", x, "optimizer=lbfgs"),
        ):
            if l1 and options:
                continue
            ours = model_of(f"logistic l1={l1} l2={l2} {options}").fit(rows, y, weights)
            yield f"{kind}{name}{form}: probabilities", ours.predict_proba(
                rows
            ), theirs.predict_proba(x)
            # Under l1 alone, the weights of an even number of classes are not unique.
            if l2 or not l1 or y.max() % 2 == 0 or kind == "logistic":
                yield from coefficients(kind + name + form, ours, theirs)
    ours = Model("logistic", l2=penalty, multiclass="one_vs_all").fit(x, y)
    theirs = OneVsRestClassifier(logistic_peer(0, penalty)).fit(x, y)
    yield "one-vs-all: probabilities", ours.predict_proba(x), theirs.predict_proba(x)


def classifiers(case: Problem) -> Comparisons:
    x, y, counts = case.x, case.labels, np.round(abs(case.x))
    pairs = {
        "gaussian": (x, discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")),
        "gaussian covariance=separate": (x, discriminant_analysis.QuadraticDiscriminantAnalysis()),
        "naive_bayes": (x, naive_bayes.GaussianNB(var_smoothing=0)),
        "naive_bayes distribution=bernoulli": (x, naive_bayes.BernoulliNB()),
        "naive_bayes distribution=multinomial": (counts, naive_bayes.MultinomialNB()),
    }
    for name, (rows, theirs) in pairs.items():
        yield (
            f"{name}: probabilities",
            model_of(name).fit(rows, y).predict_proba(rows),
            theirs.fit(rows, y).predict_proba(rows),
        )
    yield from coefficients(
        "perceptron",
        Model("perceptron", shuffle=False, epochs=7).fit(x, y),
        linear_model.Perceptron(shuffle=False, tol=None, max_iter=7).fit(x, y),
    )
    yield from coefficients(
        "adaline, lbfgs",
        Model("adaline", optimizer="lbfgs", l2=1).fit(x, y),
        linear_model.RidgeClassifier(1).fit(x, y),
    )


def clusters(case: Problem) -> Comparisons:
    start = case.x[:6].copy()
    ours = Model("kmeans", clusters=6, init="given", tolerance=0).build(start.shape[1])
    ours.set_tensor("centres", start).fit(case.x, None, case.weights)
    theirs = cluster.KMeans(6, init=start, tol=0).fit(case.x, sample_weight=case.weights)
    yield "kmeans: centres", ours.tensors()["centres"], theirs.cluster_centers_
    yield "kmeans: labels", ours.predict(case.x), theirs.labels_
    yield "kmeans: inertia", ours.report["inertia"], theirs.inertia_


def transforms(case: Problem) -> Comparisons:
    x, levels = case.x, np.round(case.x)
    gaps = np.where(x == 0, np.nan, x)
    pairs = {
        "standardize": (x, preprocessing.StandardScaler()),
        "min_max": (x, preprocessing.MinMaxScaler()),
        "mean_normalize": (
            x,
            make_pipeline(
                preprocessing.MinMaxScaler(), preprocessing.StandardScaler(with_std=False)
            ),
        ),
        "polynomial degree=3": (x, preprocessing.PolynomialFeatures(3, include_bias=False)),
        "impute strategy=mean": (gaps, impute.SimpleImputer()),
        "impute strategy=median": (gaps, impute.SimpleImputer(strategy="median")),
        "impute strategy=most_frequent": (
            np.round(gaps),
            impute.SimpleImputer(strategy="most_frequent"),
        ),
        "one_hot columns=all": (levels, preprocessing.OneHotEncoder(sparse_output=False)),
    }
    for name, (rows, theirs) in pairs.items():
        yield name, fit_transform(name, rows), theirs.fit_transform(rows)


def scores(case: Problem) -> Comparisons:
    x, weights = case.x, case.weights
    guess = Model("linear").fit(x, case.quantities).predict(x)
    model = Model("logistic").fit(x, case.labels)
    answers = model.predict(x)
    chances = np.round(model.predict_proba(x), 2) + 0.01  # with ties
    chances /= chances.sum(axis=1, keepdims=True)
    is_binary = chances.shape[1] == 2

    def compare(name: str, truth: Any, given: Any, peer: Any, **options: Any) -> Comparisons:
        theirs = given[:, 1] if given.ndim == 2 and is_binary else given
        yield (
            name,
            metric(name, truth, given, weights),
            peer(truth, theirs, sample_weight=weights, **options),
        )

    for name, peer in (
        ("mse", metrics.mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
        ("r2", metrics.r2_score),
    ):
        yield from compare(name, case.quantities, guess, peer)
    yield from compare("accuracy", case.labels, answers, metrics.accuracy_score)
    for name in ("precision", "recall", "f1"):
        for average in ["macro", "micro", "weighted"] + ["binary"] * is_binary:
            yield from compare(
                f"{name} average={average}",
                case.labels,
                answers,
                getattr(metrics, f"{name}_score"),
                average=average,
            )
    yield from compare("log_loss", case.labels, chances, metrics.log_loss)
    yield from compare("roc_auc", case.labels, chances, metrics.roc_auc_score, multi_class="ovr")
    yield (
        "confusion matrix",
        mlcore.confusion_matrix(case.labels, answers),
        metrics.confusion_matrix(case.labels, answers),
    )


def searches(case: Problem) -> Comparisons:
    grid = {"ridge__alpha": np.geomspace(0.1, 1000, 5)}
    theirs = model_selection.GridSearchCV(
        make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge()), grid, scoring="r2"
    )
    rows = len(case.x) // 5 * 5
    x, y = case.x[:rows], case.quantities[:rows]
    model, space = Model("linear").add("standardize"), {"l2": "log(0.1,1000,5)"}
    ours = mlcore.search(model, space, x, y, split="consecutive", metric="r2")
    assert ours.best_model
    yield "ridge search: scores", ours["mean"], theirs.fit(x, y).cv_results_["mean_test_score"]
    yield "ridge search: refit", ours.best_model.predict(x), theirs.predict(x)


GROUPS: list[Callable[[Problem], Comparisons]] = [
    regressions,
    logistics,
    classifiers,
    clusters,
    transforms,
    scores,
    searches,
]


def distance(ours: Any, theirs: Any) -> float:
    """The largest difference, relative for values above 1. NaN counts as infinite."""
    ours, theirs = np.ravel(ours).astype(float), np.ravel(theirs).astype(float)
    if ours.shape != theirs.shape or np.isnan(ours - theirs).any():
        return float("inf")
    return float(np.max(abs(ours - theirs) / np.maximum(1, abs(theirs))))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/peers/run agree", description=__doc__)
    parser.add_argument("--problems", type=int, default=12, help="how many to draw (12)")
    parser.add_argument("--seed", type=int, default=0, help="of the first (0)")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    worst: dict[str, float] = {}
    for seed in range(options.seed, options.seed + options.problems):
        case = Problem.draw(seed, classes=2 + seed % 3)
        for group in GROUPS:
            for name, ours, theirs in group(case):
                worst[name] = max(worst.get(name, 0), distance(ours, theirs))
    for name, value in worst.items():
        print(f"{name:<56}{value:9.1e}{'' if value <= TOLERANCE else '  DIFFERS'}")
    print(f"{len(worst)} comparisons; the largest difference is {max(worst.values()):.1e}")
    sys.exit(max(worst.values()) > TOLERANCE)


if __name__ == "__main__":
    main()
