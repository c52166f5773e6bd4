"""The columns of datasets: their types, their changes and their lineage."""
