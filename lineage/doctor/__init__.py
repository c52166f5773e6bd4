"""`hopwatch doctor`: what Hopwatch cannot see or was sent wrongly, each with its fix."""
