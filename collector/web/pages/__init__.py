"""One module for each page, or pair of a list and its items."""
