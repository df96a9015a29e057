"""Results as files that people look at: figures, the HTML page, and the graph."""
