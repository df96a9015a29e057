"""The types of the options that public functions share, and the base of the classes that carry them inwards."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

# An alias is evaluated only on demand, so a signature can name a library that is not installed.
type DaskClient = Client
type PathLike = str | os.PathLike[str]
type Table = PathLike | pd.DataFrame
type PanelTable = Table | Mapping[str, str]
type Markers = Sequence[str | int] | Table
type Cofactor = float | Mapping[str, float]
type Design = Table | Mapping[str, str]
type Groups = Literal["auto"] | int | Table | pd.Series | Mapping[int, str]

# These are plain names, so that signatures and --help show the choices, and `get_args` lists them.
BackendName = Literal["auto", "cuda", "cuml", "numba", "numpy"]
ClusteringName = Literal["ward", "rounds"]
FigureFormat = Literal["png", "pdf", "svg"]
LabelFiles = Literal["fcs", "parquet", "none"]
MetricName = Literal["manhattan", "euclidean"]
Preset = Literal["default", "paper"]
TransformName = Literal["auto", "arcsinh", "logicle", "none"]
TreeName = Literal["contacts", "mst"]
UpsamplingName = Literal["center", "cell"]


@dataclass(frozen=True)
class Options:
    """Options that belong together. A public function spells each one out, and gathers them with `of(locals())`."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From those of a function's arguments that have the names of this class's fields."""
        return cls(**cls.among(arguments))

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {field.name: arguments[field.name] for field in fields(cls) if field.name in arguments}
