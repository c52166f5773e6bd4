"""Versions, faults, their propagation, and the stored status."""
