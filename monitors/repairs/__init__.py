"""Carries out the rerun plan of an incident, once a person has confirmed it."""
