"""Populations among cells, on arrays: finding them, cell types, their hierarchy and their names."""
