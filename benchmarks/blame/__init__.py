"""Injects faults into simulated deployments, and scores Hopwatch's blame and alerts against what happened."""
