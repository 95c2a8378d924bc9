"""From decoded frames to a result: batching, windows, boundaries and segments."""
