"""When jobs are due, and which runs never started."""
