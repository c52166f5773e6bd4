"""The starter config that `hopwatch init` writes."""
