"""What classic.py times: mlcore with its defaults, and each way that scikit-learn has."""

import gzip
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cluster, impute, linear_model, metrics, model_selection, naive_bayes
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import mlcore
from mlcore import Model
from spelling import fit_transform, metric, model_of

FASHION = os.environ.get("MLCORE_FASHION", "/usr/share/datasets/fashion-mnist")


@dataclass(frozen=True)
class Race:
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    quality: Callable[[Any], float] | None = None  # of either side's answer; lower is better


# A name, and how to set the race up if it is wanted.
Races = Iterator[tuple[str, Callable[[], Race]]]


def table(rows: int, columns: int, classes: int) -> tuple[Any, Any, Any]:
    """Mildly correlated columns, a noisy quantity, and classes that overlap."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1)) / 2
    signal = x @ random.normal(size=(columns, classes)) * 2 / columns**0.5
    labels = np.argmax(signal + random.gumbel(size=signal.shape), axis=1)
    return x, signal[:, 0] + random.normal(size=rows), labels


def objective(x: Any, y: Any, loss: str, l1: float = 0, l2: float = 0) -> Callable[[Any], float]:
    """mlcore's objective, worked out here for a linear model of either library."""

    def measure(model: Any) -> float:
        if isinstance(model, Model):
            weights, intercept = model.coefficients()
        else:
            weights, intercept = np.atleast_2d(model.coef_).T, model.intercept_
        z = x @ weights + intercept
        if loss == "squares":
            total = np.sum((z[:, 0] - y) ** 2) / 2
        else:
            z = z if z.shape[1] > 1 else np.hstack([0 * z, z])
            total = np.sum(np.logaddexp.reduce(z, axis=1) - z[np.arange(len(y)), y])
        return float(total + l2 / 2 * np.sum(weights**2) + l1 * np.sum(abs(weights))) / len(y)

    return measure


def inertia(model: Any) -> float:
    return float(model.report["inertia"] if isinstance(model, Model) else model.inertia_)


def fitting(description: str, x: Any, y: Any, peers: dict[str, Any], quality: Any = None) -> Race:
    return Race(
        lambda: model_of(description).fit(x, y),
        {name: partial(clone(peer).fit, x, y) for name, peer in peers.items()},
        quality,
    )


def predicting(description: str, x: Any, y: Any, peer: Any, verb: str) -> Race:
    ours, theirs = model_of(description).fit(x, y), clone(peer).fit(x, y)
    return Race(partial(getattr(ours, verb), x), {verb: partial(getattr(theirs, verb), x)})


def logistic_solvers(**options: Any) -> dict[str, Any]:
    return {
        solver: LogisticRegression(solver=solver, **{"tol": 1e-6, "max_iter": 1000} | options)
        for solver in ("lbfgs", "newton-cholesky", "newton-cg")
    }


def kmeans_algorithms(clusters: int) -> dict[str, Any]:
    return {
        name: cluster.KMeans(clusters, algorithm=name, n_init=1, random_state=0)
        for name in ("lloyd", "elkan")
    }


def models(x: Any, y: Any, labels: Any) -> Races:
    rows, is_first = len(x), (labels == 0).astype("i8")
    l1, signs, counts = rows / 20, 2.0 * is_first - 1, np.round(abs(x))
    # The rate keeps stochastic descent stable, and gives it an answer as good as mlcore's.
    adaline = linear_model.SGDClassifier(
        loss="squared_error",
        penalty=None,
        eta0=0.1 / x.shape[1],
        learning_rate="invscaling",
        power_t=0.25,
        tol=1e-4,
    )
    entries: list[tuple[str, str, Any, Any, dict[str, Any], Any]] = [
        (
            "least squares",
            "linear",
            x,
            y,
            {
                "LinearRegression": linear_model.LinearRegression(),
                "Ridge(0)": linear_model.Ridge(0),
            },
            objective(x, y, "squares"),
        ),
        (
            "ridge",
            "linear l2=1",
            x,
            y,
            {"Ridge": linear_model.Ridge()},
            objective(x, y, "squares", l2=1),
        ),
        (
            "lasso",
            f"linear l1={l1}",
            x,
            y,
            {
                f"precompute={gram}": linear_model.Lasso(l1 / rows, precompute=gram)
                for gram in (False, True)
            },
            objective(x, y, "squares", l1=l1),
        ),
        (
            "elastic net",
            f"linear l1={l1} l2={l1}",
            x,
            y,
            {
                f"precompute={gram}": linear_model.ElasticNet(2 * l1 / rows, precompute=gram)
                for gram in (False, True)
            },
            objective(x, y, "squares", l1, l1),
        ),
        (
            "huber",
            "linear loss=huber",
            x,
            y,
            {"HuberRegressor": linear_model.HuberRegressor()},
            None,
        ),
        (
            "logistic",
            "logistic",
            x,
            is_first,
            logistic_solvers(),
            objective(x, is_first, "log", l2=1),
        ),
        (
            "logistic l1",
            f"logistic l1={l1 / 5} l2=0",
            x,
            is_first,
            {
                solver: LogisticRegression(
                    C=5 / l1, l1_ratio=1, solver=solver, intercept_scaling=100
                )
                for solver in ("liblinear", "saga")
            },
            objective(x, is_first, "log", l1=l1 / 5),
        ),
        ("softmax", "logistic", x, labels, logistic_solvers(), objective(x, labels, "log", l2=1)),
        (
            "one-vs-all",
            "logistic multiclass=one_vs_all",
            x,
            labels,
            {name: OneVsRestClassifier(peer) for name, peer in logistic_solvers().items()},
            None,
        ),
        (
            "perceptron",
            "perceptron epochs=5",
            x,
            is_first,
            {"Perceptron": linear_model.Perceptron(max_iter=5, tol=None)},
            None,
        ),
        (
            "adaline",
            "adaline",
            x,
            is_first,
            {"SGDClassifier": adaline},
            objective(x, signs, "squares"),
        ),
        (
            "gaussian shared",
            "gaussian",
            x,
            labels,
            {solver: LinearDiscriminantAnalysis(solver=solver) for solver in ("svd", "lsqr")},
            None,
        ),
        (
            "gaussian separate",
            "gaussian covariance=separate shrinkage=0.1",
            x,
            labels,
            {"eigen": QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1)},
            None,
        ),
        (
            "naive_bayes gaussian",
            "naive_bayes",
            x,
            labels,
            {"GaussianNB": naive_bayes.GaussianNB()},
            None,
        ),
        (
            "naive_bayes bernoulli",
            "naive_bayes distribution=bernoulli",
            x,
            labels,
            {"BernoulliNB": naive_bayes.BernoulliNB()},
            None,
        ),
        (
            "naive_bayes multinomial",
            "naive_bayes distribution=multinomial",
            counts,
            labels,
            {"MultinomialNB": naive_bayes.MultinomialNB()},
            None,
        ),
        ("kmeans", "kmeans clusters=8", x, None, kmeans_algorithms(8), inertia),
    ]
    if rows <= 10_000:  # beyond that, scikit-learn's linear programme takes many minutes
        entries.append(
            (
                "quantile",
                "linear loss=quantile",
                x,
                y,
                {"QuantileRegressor": linear_model.QuantileRegressor(alpha=0)},
                None,
            )
        )
    for name, description, inputs, targets, peers, quality in entries:
        yield f"{name}: fit", partial(fitting, description, inputs, targets, peers, quality)
        peer = next(iter(peers.values()))
        verb = "predict_proba" if hasattr(peer, "predict_proba") else "predict"
        if name.split()[0] in (
            "ridge",
            "softmax",
            "perceptron",
            "gaussian",
            "naive_bayes",
            "kmeans",
        ):
            yield f"{name}: {verb}", partial(predicting, description, inputs, targets, peer, verb)


def sparse_models(rows: int) -> Races:
    """Like bags of 20 words out of 10,000, of which a few are common."""
    random = np.random.default_rng(0)
    words = (10_000 ** random.random(20 * rows)).astype("i4") - 1
    x = sparse.csr_matrix((np.ones(len(words)), words, 20 * np.arange(rows + 1)), (rows, 10_000))
    x.sum_duplicates()
    y = x @ random.normal(size=10_000) / 3 + random.normal(size=rows)
    labels = (y > np.median(y)).astype("i8")
    yield "sparse ridge: fit", partial(
        fitting,
        "linear l2=1",
        x,
        y,
        {solver: linear_model.Ridge(solver=solver, tol=1e-6) for solver in ("sparse_cg", "lsqr")},
        objective(x, y, "squares", l2=1),
    )
    yield "sparse lasso: fit", partial(
        fitting,
        f"linear l1={rows**0.5 / 10}",
        x,
        y,
        {"Lasso": linear_model.Lasso(rows**-0.5 / 10)},
        objective(x, y, "squares", l1=rows**0.5 / 10),
    )
    solvers = logistic_solvers()
    del solvers["newton-cholesky"]  # whose Hessian is dense
    yield "sparse logistic: fit", partial(
        fitting, "logistic", x, labels, solvers, objective(x, labels, "log", l2=1)
    )
    yield "sparse logistic: predict_proba", partial(
        predicting, "logistic", x, labels, LogisticRegression(), "predict_proba"
    )
    yield "sparse naive_bayes: fit", partial(
        fitting,
        "naive_bayes distribution=multinomial",
        x,
        labels,
        {"MultinomialNB": naive_bayes.MultinomialNB()},
    )


def transforms(x: Any) -> Races:
    gaps, levels = np.where(abs(x) < 0.1, np.nan, x), np.round(x[:, :5])

    def race(step: str, rows: Any, peer: Any) -> Race:
        return Race(
            lambda: fit_transform(step, rows), {"fit_transform": partial(peer.fit_transform, rows)}
        )

    for step, rows, peer in (
        ("standardize", x, preprocessing.StandardScaler()),
        ("min_max", x, preprocessing.MinMaxScaler()),
        (
            "mean_normalize",
            x,
            make_pipeline(
                preprocessing.MinMaxScaler(),
                preprocessing.StandardScaler(copy=False, with_std=False),
            ),
        ),
        ("polynomial degree=3", x[:, :5], preprocessing.PolynomialFeatures(3, include_bias=False)),
        ("impute strategy=mean", gaps, impute.SimpleImputer()),
        ("impute strategy=median", gaps, impute.SimpleImputer(strategy="median")),
        ("one_hot columns=all", levels, preprocessing.OneHotEncoder(sparse_output=False)),
    ):
        yield step, partial(race, step, rows, peer)


def evaluation(x: Any, y: Any, labels: Any) -> Races:
    guess, is_first = y + x[:, 0], (labels == 0).astype("i8")
    answers, chances = np.where(x[:, 0] > 1, 0, labels), 1 / (1 + np.exp(-guess / 2))

    def race(name: str, truth: Any, given: Any, peer: Any) -> Race:
        return Race(partial(metric, name, truth, given), {"metric": partial(peer, truth, given)})

    for entry in (
        ("mse", y, guess, metrics.mean_squared_error),
        ("rmse", y, guess, metrics.root_mean_squared_error),
        ("mae", y, guess, metrics.mean_absolute_error),
        ("r2", y, guess, metrics.r2_score),
        ("accuracy", labels, answers, metrics.accuracy_score),
        (
            "precision average=macro",
            labels,
            answers,
            partial(metrics.precision_score, average="macro"),
        ),
        ("recall average=macro", labels, answers, partial(metrics.recall_score, average="macro")),
        ("f1 average=macro", labels, answers, partial(metrics.f1_score, average="macro")),
        ("log_loss", is_first, chances, metrics.log_loss),
        ("roc_auc", is_first, chances, metrics.roc_auc_score),
    ):
        yield entry[0], partial(race, *entry)
    yield "confusion matrix", lambda: Race(
        partial(mlcore.confusion_matrix, labels, answers),
        {"metric": partial(metrics.confusion_matrix, labels, answers)},
    )
    yield "cross-validation of logistic", lambda: Race(
        lambda: mlcore.cross_validate(Model("logistic"), x, is_first),
        {
            f"n_jobs={jobs}": partial(
                model_selection.cross_val_score,
                LogisticRegression(tol=1e-6),
                x,
                is_first,
                n_jobs=jobs,
            )
            for jobs in (1, 2)
        },
    )


def everything_at(rows: int, columns: int) -> Races:
    x, y, labels = table(rows, columns, 3)
    yield from models(x, y, labels)
    yield from sparse_models(rows)
    yield from transforms(x)
    yield from evaluation(x, y, labels)


def fashion() -> tuple[Any, Any]:
    def read(content: str, header_size: int) -> Any:
        with gzip.open(f"{FASHION}/train-{content}-ubyte.gz") as file:
            return np.frombuffer(file.read(), "u1", offset=header_size)

    labels = read("labels-idx1", 8)
    return read("images-idx3", 16).reshape(len(labels), -1) / 255, labels


def logistic_workload() -> Race:
    x, _, labels = table(200_000, 100, 2)
    return fitting(
        "logistic tolerance=1e-6", x, labels, logistic_solvers(), objective(x, labels, "log", l2=1)
    )


def softmax_workload() -> Race:
    """mlcore runs for the fewest epochs that reach the peer's loss."""
    x, labels = fashion()
    peer, measure = LogisticRegression(max_iter=100), objective(x, labels, "log", l2=1)
    goal, epochs = measure(peer.fit(x, labels)), 1
    while measure(Model("logistic", epochs=epochs).fit(x, labels)) > goal:
        epochs += 1 + epochs // 8
    return fitting(f"logistic epochs={epochs}", x, labels, {"lbfgs": peer}, measure)


def ridge_search_workload() -> Race:
    x, y, _ = table(200_000, 100, 1)
    peer = linear_model.RidgeCV(np.geomspace(1e-3, 1e3, 20))
    return Race(
        lambda: mlcore.search(Model("linear"), {"l2": "log(1e-3,1e3,20)"}, x, y).best_model,
        {"RidgeCV": partial(peer.fit, x, y)},
        objective(x, y, "squares"),
    )


def kmeans_workload() -> Race:
    return fitting("kmeans clusters=64", fashion()[0], None, kmeans_algorithms(64), inertia)


def workloads() -> Races:
    yield "logistic", logistic_workload
    yield "softmax", softmax_workload
    yield "ridge-search", ridge_search_workload
    yield "kmeans", kmeans_workload
