"""MONAI Label, MONAI Deploy and the MLflow model. Nothing else in the package imports these."""
