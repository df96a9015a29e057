"""The exact neighbour graph as a scikit-learn transformer, for scanpy, UMAP and Leiden. It needs no scikit-learn."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import as_points, to_host
from gpucyto.engine.primitives import kneighbors, lined_up
from gpucyto.errors import InputError, check_choice, check_integer
from gpucyto.options import BackendName, Default, MetricName

PARAMETERS = ("n_neighbors", "metric", "mode", "backend")


@documented
class NeighborsTransformer:
    """The graph of exact nearest neighbours, in the form of scikit-learn's ``KNeighborsTransformer``.

    Give one to ``scanpy.pp.neighbors(adata, transformer=...)``, or put it in a pipeline.

    Parameters
    ----------
    n_neighbors
        For each row. A row of the fitted data is its own nearest, so in the mode ``"distance"`` it gets one more.
    {metric}
    mode
        Whether the graph holds distances or ones.
    {backend}

    Examples
    --------
    >>> events, _ = gc.datasets.simulate_events(1000, markers=10)
    >>> gc.NeighborsTransformer(n_neighbors=15).fit_transform(events).nnz
    16000
    """

    def __init__(
        self,
        n_neighbors: int = 15,
        *,
        metric: MetricName = "euclidean",
        mode: Literal["distance", "connectivity"] = "distance",
        backend: BackendName = Default.backend,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.mode = mode
        self.backend = backend

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Keep a copy of the rows among which neighbours are found.

        Parameters
        ----------
        X
            A row per event. A sparse matrix is made dense.
        y
            Ignored.
        """
        self.points_ = as_points(_dense(X), "X").copy()
        self._header = X.head(0) if hasattr(X, "head") else None
        self.n_samples_fit_, self.n_features_in_ = self.points_.shape
        return self

    def transform(self, X: ArrayLike) -> Any:
        """A CSR matrix with a row for each of `X` and a column for each fitted row, nearest first.

        Parameters
        ----------
        X
            A row per event, with the fitted markers. DataFrames are lined up by their columns' names.
        """
        from scipy.sparse import csr_matrix

        if not hasattr(self, "points_"):
            raise InputError("This NeighborsTransformer is not fitted yet. Call fit first.")
        has_distances = check_choice("mode", self.mode, ("distance", "connectivity")) == "distance"
        k = check_integer("n_neighbors", self.n_neighbors, 1, len(self.points_) - has_distances) + has_distances
        queries = _dense(lined_up(self._header, X, ("The fitted rows", "X")))
        indices, distances = map(
            to_host, kneighbors(queries, self.points_, k, metric=self.metric, backend=self.backend)
        )
        values = distances.astype(np.float64) if has_distances else np.ones(indices.shape)
        starts = np.arange(0, indices.size + 1, k)
        return csr_matrix((values.ravel(), indices.ravel(), starts), shape=(len(indices), len(self.points_)))

    def fit_transform(self, X: ArrayLike, y: object = None) -> Any:
        """The graph of `X` itself.

        Parameters
        ----------
        X
            A row per event.
        y
            Ignored.
        """
        return self.fit(X).transform(self.points_)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments that it was made with.

        Parameters
        ----------
        deep
            Ignored.
        """
        return {name: getattr(self, name) for name in PARAMETERS}

    def set_params(self, **parameters: Any) -> Self:
        """Change some of the arguments that it was made with."""
        for name, value in parameters.items():
            setattr(self, check_choice("A parameter", name, PARAMETERS), value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.neighbors import KNeighborsTransformer

        return KNeighborsTransformer().__sklearn_tags__()


def _dense(table: Any) -> Any:
    return table.toarray() if hasattr(table, "toarray") else table
