"""The volume check: what it makes of a series, how it says so, and where else a series can come from."""
