"""Gate runs and quarantined rows."""
