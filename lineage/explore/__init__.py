"""Lists and views of the graph."""
