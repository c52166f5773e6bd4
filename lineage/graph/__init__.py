"""Datasets, jobs and the edges between them."""
