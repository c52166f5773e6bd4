"""What each tool's events really mean. Their quirks end here."""
