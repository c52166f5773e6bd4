"""All that is known about each tool: how to read its events, reconcile its runs and rerun them."""
