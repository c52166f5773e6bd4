"""The doors: command line, HTTP API, scheduler and demo. Only this layer reads the clock or environment."""
