"""Says whether a dataset is sound, and if not, which hop is at fault and what to run again."""
