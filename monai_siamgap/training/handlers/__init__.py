"""Ignite handlers with one job each. They are independent, so any can be removed."""

from monai_siamgap.training.collecting import CollectPredictions
from monai_siamgap.training.handlers.checkpoint import Checkpoint
from monai_siamgap.training.handlers.final_weights import AverageWeights, Calibrate, KeepBest, RoundToHalf
from monai_siamgap.training.handlers.mlflow_run import MLflowRun
from monai_siamgap.training.handlers.monitoring import MeanLoss, Progress, StopOnNaN, ValidationMetrics
from monai_siamgap.training.handlers.reporting import CompareWithStart, ExportBundle, PoolFolds, WriteValidation
from monai_siamgap.training.handlers.stepping import ClipGradients, ResolutionSchedule, SeedEpochs

__all__ = [
    "AverageWeights",
    "Calibrate",
    "Checkpoint",
    "ClipGradients",
    "CollectPredictions",
    "CompareWithStart",
    "ExportBundle",
    "KeepBest",
    "MLflowRun",
    "MeanLoss",
    "PoolFolds",
    "Progress",
    "ResolutionSchedule",
    "RoundToHalf",
    "SeedEpochs",
    "StopOnNaN",
    "ValidationMetrics",
    "WriteValidation",
]
