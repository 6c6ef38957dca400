"""What the benchmark runs on. Each kind of input is made on first use."""

import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageOps
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from monai_siamgap import Grader

CROPS, FILMS = 400, 12
_ENCODERS: dict[str, Callable] = {
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True, bitspersample=12),
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=12),
}


class Inputs:
    """Real knees from the folder ``data``, in the forms that hospitals have them, below ``scratch``."""

    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self._scratch = data, scratch
        self._films: dict[tuple[int, str], Path] = {}

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    @cached_property
    def grader(self) -> Grader:
        grader = Grader(device="cpu")
        grader(self.crops[0], explain=True)
        return grader

    @cached_property
    def crops(self) -> list[Path]:
        """Ready-made crops of every grade."""
        return sorted(self.data.glob("oai-crops/train/*/*"))[::14][:CROPS]

    def folder_of(self, files: list[Path], count: int) -> Path:
        """A folder with copies of some files."""
        folder = self.new_folder()
        for index, file in zip(range(count), cycle(files)):
            shutil.copyfile(file, folder / f"{index}{file.suffix}")
        return folder

    @cached_property
    def films(self) -> list[Path]:
        """Uncompressed, and each of another patient."""
        return [self.film(index) for index in range(FILMS)]

    def film(self, index: int, syntax: uid.UID = uid.ExplicitVRLittleEndian) -> Path:
        """A 3,400 × 2,800 DICOM of a leg and its mirror image, in 12 bits with a detector's noise."""
        if (index, syntax) not in self._films:
            source = sorted(self.data.glob("whole-films/*"))[20 + index]
            leg = np.asarray(ImageOps.pad(Image.open(source).convert("L"), (1700, 2800)), np.float32) * 15 + 40
            pixels = np.random.default_rng(index).normal(np.hstack([leg, leg[:, ::-1]]), 8).clip(0, 4095).astype("u2")
            film = Dataset()
            film.set_pixel_data(pixels, "MONOCHROME2", 12)
            film.SOPClassUID, film.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
            film.StudyInstanceUID, film.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
            film.PatientID, film.ImagerPixelSpacing = f"P{index}", [0.14, 0.14]
            if encode := _ENCODERS.get(syntax):
                film.add_new("PixelData", "OB", encapsulate([encode(pixels)]))
                film.file_meta.TransferSyntaxUID = syntax
            self._films[index, syntax] = self.new_folder() / f"{index}.dcm"
            film.save_as(self._films[index, syntax], enforce_file_format=True)
        return self._films[index, syntax]
