"""Training and evaluation: the parts that ``train.yaml`` and its overlays wire to MONAI's engines."""
