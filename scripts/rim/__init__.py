"""Remakes ``models/rim.pt``: ``python -m scripts.rim DATASET``."""
