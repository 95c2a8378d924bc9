"""The HTTP server: a thin caller of `Detector` that stays up under any load."""
