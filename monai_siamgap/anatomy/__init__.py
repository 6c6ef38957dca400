"""Finding the knees on a film, their sides, and the margins of their joint spaces."""

from monai_siamgap.anatomy.finder import LocateKneed
from monai_siamgap.anatomy.findings import FilmResult, Finding

__all__ = ["FilmResult", "Finding", "LocateKneed"]
