"""Tables of cell types: the built-in ones, and reading any of them for a panel."""
