"""The checks that the config can name, a file for each family."""
