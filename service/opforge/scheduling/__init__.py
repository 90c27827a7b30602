"""The durable queue and the workers."""
