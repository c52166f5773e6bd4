"""Injects faults into simulated estates, and scores Hopwatch's blame and alerts against what happened."""
