"""A bundle's pipeline, the grader that runs it, and Grad-CAM."""

from monai_siamgap.inference.grader import Grader
from monai_siamgap.inference.hosted import CheckedInferer
from monai_siamgap.inference.inferers import FastInferer
from monai_siamgap.inference.pipeline import Pipeline, PipelineInferer, crop_steps

__all__ = ["CheckedInferer", "FastInferer", "Grader", "Pipeline", "PipelineInferer", "crop_steps"]
