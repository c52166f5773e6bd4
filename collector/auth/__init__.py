"""Who holds which token, and what it allows."""
