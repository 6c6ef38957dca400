"""Finding the knees on a film, and their sides."""
