"""Data contracts: reading them, compiling them to checks, and keeping their versions."""
