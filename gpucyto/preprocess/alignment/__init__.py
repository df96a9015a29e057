"""Bringing the batches of a study onto one scale, so that drift does not decide which node a cell gets."""
