"""SPADE on samples: its public functions, saved tree, result and output folder. The method is in `steps`."""
