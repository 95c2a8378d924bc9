"""From a file to small timestamped frames. FFmpeg runs only in worker processes."""
