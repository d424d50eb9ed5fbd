"""Least squares by NumPy and by scikit-learn."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from workload import Solver, Workload


def blas_name() -> str:
    # threadpoolctl comes with scikit-learn, which the MKL environment lacks.
    if not find_spec("threadpoolctl"):
        return "MKL"
    from threadpoolctl import threadpool_info

    blas = next(each for each in threadpool_info() if each["internal_api"] == "openblas")
    return f"OpenBLAS {blas['architecture']}"


def half_mean_square(errors: Any) -> float:
    return float(np.mean(errors**2) / 2)


def gram_solve(work: Workload) -> Solver:
    """The least that can be done: no intercept, no centring, no check of the rows or the rank."""
    x, y = work.x, work.y
    return Solver(
        f"NumPy {np.__version__}, {blas_name()}",
        lambda: np.linalg.solve(x.T @ x, x.T @ y),
        lambda weights: half_mean_square(x @ weights - y),
    )


def linear_regression(work: Workload) -> Solver:
    import sklearn
    from sklearn.linear_model import LinearRegression

    return Solver(
        f"scikit-learn {sklearn.__version__}, {blas_name()}",
        lambda: LinearRegression().fit(work.x, work.y),
        lambda model: half_mean_square(model.predict(work.x) - work.y),
    )
