"""Remaking the knee locator from the training crops alone: python -m scripts.locator DATASET"""
