"""Drafts contracts from dbt and from tables."""
