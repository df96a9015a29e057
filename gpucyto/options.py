"""The types of the options that public functions share, and the base of the classes that carry them inwards."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

PathLike: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "PathLike | pd.DataFrame"
PanelTable: TypeAlias = "Table | Mapping[str, str]"
Markers: TypeAlias = "Sequence[str | int] | Table"
Cofactor: TypeAlias = float | Mapping[str, float]
Design: TypeAlias = "Table | Mapping[str, str]"
Groups: TypeAlias = "Literal['auto'] | int | Table | pd.Series | Mapping[int, str]"

BackendName: TypeAlias = Literal["auto", "cuda", "cuml", "numba", "numpy"]
ClusteringName: TypeAlias = Literal["ward", "rounds"]
FigureFormat: TypeAlias = Literal["png", "pdf", "svg"]
LabelFiles: TypeAlias = Literal["fcs", "parquet", "none"]
MetricName: TypeAlias = Literal["manhattan", "euclidean"]
Preset: TypeAlias = Literal["default", "paper"]
TransformName: TypeAlias = Literal["auto", "arcsinh", "logicle", "none"]
TreeName: TypeAlias = Literal["contacts", "mst"]
UpsamplingName: TypeAlias = Literal["center", "cell"]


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
