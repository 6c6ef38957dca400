"""Times every route that users call: ``python -m scripts.benchmark DATA``."""
