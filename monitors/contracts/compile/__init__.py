"""Turns each rule of a contract into an ordinary check."""
