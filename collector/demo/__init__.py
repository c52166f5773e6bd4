"""`hopwatch demo`: recorded events and a small warehouse, run through the real server."""
