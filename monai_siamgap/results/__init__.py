"""A folder of results, which follows its input and survives a kill."""

from monai_siamgap.results.folder import ResultsFolder
from monai_siamgap.results.request import Request

__all__ = ["Request", "ResultsFolder"]
