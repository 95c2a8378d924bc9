"""The networks: shared blocks, three families built from them, and named presets."""
