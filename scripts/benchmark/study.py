"""The commands around grading: prepare, evaluating and cohort. Each time is of the whole command."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from monai_siamgap.inference.finding import COLUMNS
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, ExplicitVRLittleEndian

from monai_siamgap import Bundle
from monai_siamgap.files import write_csv
from monai_siamgap.grades import KL_GRADES, PROBABILITY_COLUMNS, probability_cells
from monai_siamgap.measurements.joint_space import JSW_COLUMNS
from monai_siamgap.radiographs.film_tags import journal_note
from monai_siamgap.results.identity import key_of, stamp_of
from monai_siamgap.results.layout import FINISHED, JOURNAL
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


def write_synthetic(folder: Path, knees: int) -> None:
    """DICOM headers of one knee each, two visits a patient, with a journal and a label for every knee."""
    (results := folder / "results").mkdir(parents=True)
    random, films, bundle = np.random.default_rng(0), (folder / "films").absolute(), Bundle()
    inputs, labels = [key_of(films)], []
    lines: list[dict[str, object]] = [
        {"format": 2, "inputs": inputs, "model": bundle.version, "weights": bundle.weights_hash}
        | {"grades": list(KL_GRADES), "locate": True, "shard": [1, 1]}
    ]
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header.SOPClassUID, header.SOPInstanceUID = DigitalXRayImageStorageForPresentation, "2.25.1"
    for number, p in enumerate(random.dirichlet([0.3] * 5, knees)):
        tags, side = {"PatientID": f"P{number // 4:05d}", "StudyDate": f"202{number // 2 % 2}0315"}, "RL"[number % 2]
        (path := films / f"S{number // 4}" / f"IM{number % 4}").parent.mkdir(parents=True, exist_ok=True)
        header.PatientID, header.StudyDate = tags.values()
        header.save_as(path, enforce_file_format=True)
        row = (
            dict.fromkeys(COLUMNS, "")
            | dict.fromkeys(JSW_COLUMNS)
            | dict(zip(PROBABILITY_COLUMNS, probability_cells(KL_GRADES, p), strict=True))
        )
        row |= {
            "file": str(path),
            "status": "graded",
            "side": side,
            "side_source": "DICOM tag",
            "grade": int(p.argmax()),
        }
        row |= {"x0": 0, "y0": 0, "x1": 299, "y1": 299}
        entry = {"key": key_of(path), "digest": f"{number:064x}", "stamp": stamp_of(path), "rows": [row]}
        lines.append({**entry, **journal_note(tags, inputs)})
        labels.append([*tags.values(), side, random.choice(5, p=p)])
    (results / JOURNAL).write_text("".join(json.dumps(line) + "\n" for line in lines))
    (results / FINISHED).write_text("[]")
    write_csv(folder / "labels.csv", ["patient", "date", "side", "grade"], labels)


def cohort(inputs: Inputs) -> None:
    for knees in (200, 50_000):
        write_synthetic(folder := inputs.new_folder(), knees)
        for name, labels in (("without labels", ()), ("all labelled", ("--labels", folder / "labels.csv"))):
            command = (SIAMGAP, "cohort", folder / "results", *labels, "--output", inputs.new_folder())
            _time(f"cohort, {knees} made-up knees, {name}", *command)
