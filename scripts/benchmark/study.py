"""The commands around grading: prepare, evaluating and cohort. Each time is of the whole command."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, ExplicitVRLittleEndian

from monai_siamgap import Bundle, Grader
from monai_siamgap.files import write_csv
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.prediction.recording import request_of
from monai_siamgap.radiographs.film_tags import FilmTags, pseudonym
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import SideSource
from monai_siamgap.results.folder import ResultsFolder
from monai_siamgap.results.identity import key_of, stamp_of
from scripts.benchmark.inputs import Inputs
from scripts.timing import SIAMGAP, run, seconds


def _time(title: str, *command: object) -> None:
    print(f"{title}: {seconds(lambda: run(*command), 1):.1f} s")


def prepare(inputs: Inputs) -> None:
    for count in (12, 120):
        films, table = inputs.folder_of(inputs.films, count), inputs.new_folder() / "labels.csv"
        rows = [[f"{index}.dcm", side, index % 5] for index in range(count) for side in "RL"]
        write_csv(table, ["file", "side", "grade"], rows)
        _time(
            f"prepare, {count} large films",
            SIAMGAP,
            "prepare",
            films,
            "--labels",
            table,
            "--output",
            inputs.new_folder(),
        )
        shutil.rmtree(films)


def evaluating(inputs: Inputs) -> None:
    configs = [str(Bundle().configs / name) for name in ("train.yaml", "evaluate.yaml")]
    for every in (20, 1):
        dataset, files = inputs.new_folder(), sorted(inputs.data.glob("oai-crops/val/*/*"))[::every]
        for file in files:
            (dataset / "val" / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, dataset / "val" / file.parent.name / file.name)
        command = (sys.executable, "-m", "monai.bundle", "run", "evaluating", "--config_file", configs)
        _time(
            f"evaluating, {len(files)} crops", *command, "--dataset_dir", dataset, "--output_dir", inputs.new_folder()
        )


def write_synthetic(folder: Path, knees: int, grader: Grader, example: Path) -> None:
    """DICOM headers of one knee each, two visits a patient, with results and a label for every knee.

    Each has the box and the measurements of the ``example``'s first knee, so the journal is as large as a real one.
    """
    random, root, knee = np.random.default_rng(0), (folder / "films").absolute(), grader(example)[0].record
    request, films, labels = request_of([str(root)], grader), [], []
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header.SOPClassUID, header.SOPInstanceUID = DigitalXRayImageStorageForPresentation, "2.25.1"
    for number, p in enumerate(random.dirichlet([0.3] * 5, knees)):
        patient, date, side = f"P{number // 4:05d}", f"202{number // 2 % 2}-03-15", "RL"[number % 2]
        (path := root / f"S{number // 4}" / f"IM{number % 4}").parent.mkdir(parents=True, exist_ok=True)
        header.PatientID, header.StudyDate = patient, date.replace("-", "")
        header.save_as(path, enforce_file_format=True)
        film = FilmRecord(
            file=str(path),
            knees=(replace(knee, side=side, side_source=SideSource.TAG).graded(KL_GRADES, p),),
            key=key_of(path),
            digest=f"{number:064x}",
            stamp=stamp_of(path),
            patient=pseudonym(patient, request.inputs),
            marks=FilmTags(patient_id=patient).marks(request.inputs),
            pixels=f"{number:016x}",
            date=date,
        )
        films.append(film)
        labels.append([patient, date, side, random.choice(5, p=p)])
    with ResultsFolder.writing(folder / "results", request) as results:
        results.keep_only(films)
        results.mark_finished([film.key for film in films], [])
    write_csv(folder / "labels.csv", ["patient", "date", "side", "grade"], labels)


def cohort(inputs: Inputs) -> None:
    for knees in (200, 50_000):
        write_synthetic(folder := inputs.new_folder(), knees, inputs.grader, inputs.film(0))
        for name, labels in (("without labels", ()), ("all labelled", ("--labels", folder / "labels.csv"))):
            command = (SIAMGAP, "cohort", folder / "results", *labels, "--output", inputs.new_folder())
            _time(f"cohort, {knees} made-up knees, {name}", *command)
