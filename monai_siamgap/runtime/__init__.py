"""Bundles and their configs, and the devices and processes that run them."""
