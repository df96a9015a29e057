from .engine.primitives import count_within as count_within
from .engine.primitives import kneighbors as kneighbors
from .engine.primitives import nearest as nearest
from .engine.primitives import pairwise_distances as pairwise_distances
from .engine.select import available_backends as available_backends
from .engine.ward import ward_clusters as ward_clusters
from .errors import BackendError as BackendError
from .errors import InputError as InputError
