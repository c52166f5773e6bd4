"""One incident per root cause."""
