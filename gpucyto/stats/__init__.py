"""Statistics of nodes and groups, fold changes, and tests."""
