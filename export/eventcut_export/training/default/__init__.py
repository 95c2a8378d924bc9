"""The recipe for the bundled model. `python -m eventcut_export.training.default` runs it."""
