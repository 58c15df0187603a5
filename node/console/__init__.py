"""The read-only web console, with health checks and Prometheus metrics."""
