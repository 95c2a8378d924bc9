"""Training: labels, data, the loop, and the recipes."""
