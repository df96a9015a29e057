"""Gates: which events of a sample are analysed. A gate is an expression, or a population of a gating file."""
