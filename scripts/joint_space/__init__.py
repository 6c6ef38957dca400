"""Remakes ``models/joint_space.pt``: ``python -m scripts.joint_space DATASET``."""
