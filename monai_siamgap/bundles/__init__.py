"""Bundle folders, their configs, and the conversion of older ones."""
