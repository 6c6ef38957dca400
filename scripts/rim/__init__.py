"""Remakes ``models/plateau_rim.pt``: ``python -m scripts.rim DATASET``."""
