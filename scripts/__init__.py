"""What maintainers run, from the root of a checkout: python -m scripts.NAME"""
