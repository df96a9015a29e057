"""Distances between every pair of two point sets, folded by small reductions, on three backends."""
