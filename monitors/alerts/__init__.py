"""Tells people. Deciding what to say happens elsewhere."""
