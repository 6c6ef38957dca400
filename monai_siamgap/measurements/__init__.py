"""What is measured on a graded knee. Each measurement is one line under ``measurements`` in ``inference.yaml``."""
