"""Everything that makes a model: the networks, training, checkpoint import and export."""
