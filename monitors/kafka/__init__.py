"""What the store and the sweep know of Kafka. The consumer is in `collector.kafka`."""
