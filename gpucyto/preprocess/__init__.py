"""From samples to numbers, by way of a recipe.

The work has two halves that never mix. `infer.py` looks at names, keywords and a few events of each sample, and
decides the markers, compensation and transforms. `later.py` does so for files that join a saved tree.
`Recipe.apply` only carries those decisions out, and it is the only way from a sample to numbers.
"""
