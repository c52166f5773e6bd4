"""Reads events from Kafka, as a member of a consumer group."""
