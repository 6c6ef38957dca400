"""A MONAI Label app: both knees of a film, Grad-CAM, joint spaces, readers' grades, fine-tuning and active learning."""

import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import itk
import numpy as np
from monailabel.config import settings
from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.datastore import Datastore, DefaultLabelTag
from monailabel.interfaces.exception import MONAILabelError, MONAILabelException
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from monai_siamgap import Bundle, Grader, UserError, __version__
from monai_siamgap.anatomy import FilmResult
from monai_siamgap.datasets.writing import DatasetWriter
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.labels.layouts import LabelledCrop
from monai_siamgap.labels.tables import LabelTable
from monai_siamgap.outputs.drawing import film_heat, film_mask
from monai_siamgap.radiographs.reading import IMAGE_SUFFIXES
from monai_siamgap.radiographs.spacing import pixel_size
from monai_siamgap.records.ids import unless_placeholder
from monai_siamgap.records.measurements import MeasurementInfo, MeasurementResult
from monai_siamgap.results.identity import stamp_of
from monai_siamgap.study.knees import EXCLUSIONS, StudyFilm
from monai_siamgap.study.origins import trace_films
from monai_siamgap.workflow import run_config


class Grade(InferTask):
    """Grades every knee of a film with one bundle. Weights that do not fit stop the app from starting."""

    def __init__(self, bundle: Bundle) -> None:
        labels = {f"KL-{grade}": index for index, grade in enumerate(bundle.grades)}
        super().__init__(InferType.CLASSIFICATION, labels, 2, bundle.metadata["description"])
        self.bundle, self._grader = bundle, Grader(bundle)
        self.model, self.measurements = self._grader.pipeline.model, self._grader.pipeline.measurements.infos

    def is_valid(self) -> bool:
        return True

    def read(self, file: str, explain: bool = False) -> FilmResult:
        return next(self._grader.read([file], explain))

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        return _answer(self.read(request["image"], explain=True), self, lambda it: 255 * film_heat(it))


class Segment(InferTask):
    """Gives a measurement's masks of a film's graded knees as a label map. It shares a :class:`Grade`'s networks."""

    def __init__(self, grade: Grade, info: MeasurementInfo) -> None:
        super().__init__(InferType.SEGMENTATION, {info.name: 1}, 2, f"{info.title}, and its values")
        self._grade, self._draw = grade, partial(film_mask, measurement=info.name)

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        return _answer(self._grade.read(request["image"]), self._grade, self._draw)


def _answer(
    result: FilmResult, grade: Grade, draw: Callable[[FilmResult], np.ndarray]
) -> tuple[str | None, dict[str, Any]]:
    """An NRRD of what is drawn on the upright film, on the stored one's grid, if a knee is graded; and the JSON."""
    knees = [{name: cell for name, cell in row.items() if name != "file"} for row in result.rows()]
    answer: dict[str, Any] = {"knees": knees, "model": grade.model.version, "notice": grade.bundle.notice}
    for info in result.measurements:
        found = [knee.measurements.get(info.name, MeasurementResult()) for knee in result.findings]
        for row, it in zip(knees, found, strict=True):
            if it.remark or info.remark_name:
                row[info.remark_name or f"{info.name}_remark"] = it.remark
        for name in (column.name for column in info.columns if column.shown == "study"):
            answer[name] = next((it.values[name] for it in found if name in it.values), "")
    if result.film is None or not result.has_grade:
        return None, answer
    overlay = itk.image_from_array(np.rot90(draw(result), -result.film.turns).astype(np.uint8, "C"))
    if spacing := pixel_size(result.film.header):
        overlay.SetSpacing(spacing[::-1])
    with tempfile.NamedTemporaryFile(suffix=".nrrd", delete=False) as file:  # Label removes it once it is sent
        itk.imwrite(overlay, file.name, compression=True)
    return file.name, answer


def read_label(file: str, result: FilmResult) -> dict[str, Any]:
    """A reader's label, ``{"grades": [2, null], "patient": "optional"}``, checked against the film's knees."""
    try:
        label = json.loads(Path(file).read_bytes())
        knees = list(zip(label["grades"], result.findings, strict=True))
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(
            f'a label is JSON such as {{"grades": [2]}}, with a grade or null for each of the film\'s '
            f"{len(result.findings)} knees, from image left to right"
        ) from error
    for grade, finding in knees:
        if grade is not None and (type(grade) is not int or grade not in KL_GRADES):
            raise UserError(f"unknown grade {grade!r}; KL grades are 0 to 4")
        if grade is not None and finding.reason:
            raise UserError(f"a refused knee takes null for its grade: {finding.reason}")
    return label


class Films(LocalDatastore):
    """Lists every format that can be graded, and lets no unusable label replace a good one."""

    def __init__(self, studies: str, grade: Grade) -> None:
        patterns = [f"*{suffix}" for suffix in IMAGE_SUFFIXES]
        super().__init__(studies, extensions=patterns, auto_reload=settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD)
        self._grade = grade

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if label_tag == DefaultLabelTag.FINAL and self.get_image_uri(image_id):
            try:
                read_label(label_filename, self._grade.read(self.get_image_uri(image_id)))
            except UserError as error:
                raise MONAILabelException(MONAILabelError.INVALID_INPUT, str(error)) from error
        return super().save_label(image_id, label_filename, label_tag, label_info)


class FineTune(TrainTask):
    """Fine-tunes a copy of the app's bundle on the readers' grades, in a new folder under ``runs``."""

    def __init__(self, grade: Grade, runs: Path) -> None:
        super().__init__("Fine-tune on the saved grades, split by patient")
        self._grade, self._runs = grade, runs

    def config(self) -> dict[str, Any]:
        return {"epochs": 6, "grades": ",".join(map(str, self._grade.bundle.grades))}

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any]:
        folder = self._runs / time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        dataset, films, graded = folder / "dataset", [], []
        with DatasetWriter(dataset) as writer:
            for item in datastore.datalist():
                result = self._grade.read(item["image"])
                label, path = read_label(item["label"], result), result.path.absolute()
                patient = "" if label.get("patient") is None else str(label["patient"]).strip()
                patient = patient if patient.isdigit() else unless_placeholder(patient)
                films.append(
                    StudyFilm(result.record(), path, path.parent, result.tags, patient, is_settled=bool(patient))
                )
                knees = zip(label["grades"], result.findings, strict=True)
                graded.append(
                    [
                        (writer.save(it.pixels), grade, it.side)
                        for grade, it in knees
                        if grade is not None and it.pixels is not None
                    ]
                )
            traced = trace_films(films, LabelTable())
            crops = [
                LabelledCrop(crop, grade, film.patient, side=side)
                for film, knees_of_film in zip(traced, graded, strict=True)
                if not film.is_disputed
                for crop, grade, side in knees_of_film
            ]
            writer.finish(crops, [(it.path.name, EXCLUSIONS["disputed"].lower()) for it in traced if it.is_disputed])
        options = {name: request.get(name, default) for name, default in self.config().items()}
        options |= {"dataset_dir": dataset, "output_dir": folder / "training", "finetune": True}
        options["check_crops"] = False  # the locator cut them
        run_config(self._grade.bundle, "train.yaml", **options)
        return {"knees": len(crops), "metrics": Bundle(folder / "training").metadata["eval_metrics"]}


class MostUncertain(Strategy):
    """Offers the unlabelled film with the knee whose two likeliest grades lie closest, by the newest model."""

    def __init__(self, app: "SiamGapApp") -> None:
        super().__init__("The most uncertain knee next")
        self._app = app
        self._leads: dict[tuple[object, ...], float | None] = {}

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any] | None:
        grade, leads = self._app.newest_model(), {}
        for image in datastore.get_unlabeled_images():
            file = datastore.get_image_uri(image)
            key = (file, *stamp_of(file), grade.model.version)
            if key not in self._leads:
                self._leads[key] = min(
                    (knee.lead for knee in grade.read(file).findings if not knee.reason), default=None
                )
            if (known := self._leads[key]) is not None:
                leads[image] = known
        image = min(leads, key=leads.__getitem__, default=None)
        return None if image is None else {"id": image, "lead": leads[image]}


class SiamGapApp(MONAILabelApp):
    """The app. ``--conf bundle DIR`` names a bundle other than the installed one."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self._base = Grade(Bundle(conf.get("bundle")))
        self._runs = Path(app_dir) / "runs"
        super().__init__(app_dir, studies, conf, "monai-siamgap", "KL grades, for research use only", __version__)

    def init_datastore(self) -> Datastore:
        return Films(self.studies, self._base)

    def init_infers(self) -> dict[str, InferTask]:
        masks = {f"siamgap_{it.name}": Segment(self._base, it) for it in self._base.measurements if it.has_mask}
        return {"siamgap": self._base, **masks}

    def init_trainers(self) -> dict[str, TrainTask]:
        return {"siamgap": FineTune(self._base, self._runs)}

    def init_strategies(self) -> dict[str, Strategy]:
        return super().init_strategies() | {"uncertain": MostUncertain(self)}

    def newest_model(self) -> Grade:
        """The last fine-tuned model, which this lists as ``siamgap_finetuned``; before any, the app's own."""
        newest = max(self._runs.glob("*/training/bundle"), default=None)  # training runs in another process
        if newest is None:
            return self._base
        if self._infers.get("siamgap_finetuned", self._base).bundle.root != newest.resolve():
            self._infers["siamgap_finetuned"] = Grade(Bundle(newest))
        return self._infers["siamgap_finetuned"]

    def info(self) -> dict[str, Any]:
        self.newest_model()  # Label asks for the info before each inference too
        return super().info()
