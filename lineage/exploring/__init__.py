"""Answers for people who look around: lists, the graph near a place, and impact."""
