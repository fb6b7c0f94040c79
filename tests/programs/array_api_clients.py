"""Runs routines of SciPy or scikit-learn on tensors, and compares them with the same on arrays.

Usage: SCIPY_ARRAY_API=1 python array_api_clients.py scipy|sklearn
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import frit

Routines = dict[str, Callable[[Any, Any], Any]]


def scipy_routines() -> Routines:
    from scipy import cluster, integrate, special, stats

    return {
        "logsumexp": lambda x, y: special.logsumexp(x, axis=1),
        "softmax": lambda x, y: special.softmax(x, axis=0),
        "zscore": lambda x, y: stats.zscore(x, ddof=1),
        "skew": lambda x, y: stats.skew(x),
        "gmean": lambda x, y: stats.gmean(abs(x)),
        "entropy": lambda x, y: stats.entropy(abs(x)),
        "cumulative_trapezoid": lambda x, y: integrate.cumulative_trapezoid(x, axis=0),
        "whiten": lambda x, y: cluster.vq.whiten(x),
    }


def sklearn_routines() -> Routines:
    import sklearn
    from sklearn import linear_model, metrics, mixture, preprocessing

    sklearn.set_config(array_api_dispatch=True)

    def mixture_means(x: Any, y: Any) -> Any:
        model = mixture.GaussianMixture(
            2, covariance_type="diag", init_params="random_from_data", random_state=0
        )
        return model.fit(x).means_

    return {
        "MinMaxScaler": lambda x, y: preprocessing.MinMaxScaler().fit_transform(x),
        "StandardScaler": lambda x, y: preprocessing.StandardScaler().fit_transform(x),
        "LabelEncoder": lambda x, y: preprocessing.LabelEncoder().fit_transform(y * 7),
        "rbf_kernel": lambda x, y: metrics.pairwise.rbf_kernel(x),
        "r2_score": lambda x, y: metrics.r2_score(x, x * 0.9, multioutput="raw_values"),
        "LogisticRegression": lambda x, y: linear_model.LogisticRegression().fit(x, y).coef_,
        "GaussianMixture": mixture_means,
    }


def main(library: str) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(2, size=60)
    samples = random.normal(size=(60, 4)) + 3 * labels[:, None]
    for name, routine in {"scipy": scipy_routines, "sklearn": sklearn_routines}[library]().items():
        result = routine(frit.tensor(samples), frit.tensor(labels))
        assert isinstance(result, frit.Tensor), name
        expected = routine(samples, labels)
        np.testing.assert_allclose(result.numpy(), expected, 1e-9, 1e-9, err_msg=name, strict=True)


if __name__ == "__main__":
    main(sys.argv[1])
