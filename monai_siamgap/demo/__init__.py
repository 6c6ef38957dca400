"""``siamgap demo``, and the averaged knees that it and the tests use in place of real radiographs."""

from monai_siamgap.demo.legs import one_leg, two_legs
from monai_siamgap.demo.mean_knees import mean_knee
from monai_siamgap.demo.running import run_demo

__all__ = ["mean_knee", "one_leg", "run_demo", "two_legs"]
