"""Files to upright pixels, and their tags."""

from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.radiographs.reading import read_radiograph

__all__ = ["Radiograph", "read_radiograph"]
