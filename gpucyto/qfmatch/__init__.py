"""QFMatch on samples: its public functions, results and output folders. The method is in `steps`."""
