"""Gates, which stop bad data before it is published."""
