"""Everything that listens, stores, queues, sends or shows."""
