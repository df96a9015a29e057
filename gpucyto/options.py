"""The types of the options that public functions share, and their defaults."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Final, Literal

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    import gpucyto as gc

# An alias is evaluated only on demand, so a signature can name a library that is not installed.
type DaskClient = Client
type PathLike = str | os.PathLike[str]
type Table = PathLike | pd.DataFrame
type PanelTable = Table | Mapping[str, str]
type GateLike = PathLike | gc.Run
type Positive = Mapping[str, str] | Sequence[str]
type Markers = Sequence[str | int] | Table
type CellTypes = Literal["human", "mouse"] | Table | Mapping[str, str]
type Cofactor = float | Mapping[str, float]
type Design = Table | Mapping[str, str]
type Groups = Literal["auto"] | int | Table | pd.Series | Mapping[int, str] | Mapping[str, str]

# These are plain names, so that signatures and --help show the choices, and `get_args` lists them.
AlignName = Literal["auto", "batch", "sample", "none"]
BackendName = Literal["auto", "cuda", "cuml", "numba", "numpy"]
ClusteringName = Literal["ward", "rounds"]
ImageFormat = Literal["png", "pdf", "svg"]
FigureFormat = Literal[ImageFormat, "none"]
LabelFiles = Literal["fcs", "parquet", "none"]
MetricName = Literal["manhattan", "euclidean"]
Preset = Literal["default", "paper"]
TransformName = Literal["auto", "arcsinh", "logicle", "none"]
TreeName = Literal["contacts", "mst"]
UpsamplingName = Literal["center", "cell"]


class Default:
    """The default of each option that several functions or commands take, unless that is None."""

    align: Final = "auto"
    backend: Final = "auto"
    figures: Final = "png"
    groups: Final = "auto"
    k: Final = 200
    label_files: Final = "fcs"
    least_events: Final = 10  # for a median that is compared with another
    preset: Final = "default"
    progress: Final = False
    seed: Final = 0
    transform: Final = "auto"
