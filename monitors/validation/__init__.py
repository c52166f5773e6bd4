"""What the readers of the config, of contracts and of requests share."""
