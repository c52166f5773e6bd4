"""When jobs should run, and which runs were missed."""
