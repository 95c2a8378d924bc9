"""Reading the benchmarks' labels, and scoring detections by their official metrics."""
