"""A file per service. Each formats and sends, and says whether a failure is worth retrying."""
