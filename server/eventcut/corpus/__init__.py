"""Running a detector over many videos, here or on Ray, with results that survive a kill."""
