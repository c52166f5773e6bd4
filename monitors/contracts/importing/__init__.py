"""Drafts of contracts, from what dbt or a warehouse already knows."""
