"""Samples in, results out: batches, executors, run folders and saved trees."""
