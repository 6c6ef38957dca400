"""``siamgap predict`` and ``siamgap merge``: files and folders in, a results folder out."""

from monai_siamgap.prediction.predicting import PredictEvaluator, merge, predict
from monai_siamgap.prediction.summary import Summary

__all__ = ["PredictEvaluator", "Summary", "merge", "predict"]
