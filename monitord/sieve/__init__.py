"""Complete template search: bounds, kernels, streaming search and index."""

from monitord.sieve.criterion import MATCH, MAX_LENGTH, Counts
from monitord.sieve.exhaustive import ExhaustiveSearch
from monitord.sieve.index import SieveIndex
from monitord.sieve.streaming import Sieve

__all__ = ["MATCH", "MAX_LENGTH", "Counts", "ExhaustiveSearch", "Sieve", "SieveIndex"]
