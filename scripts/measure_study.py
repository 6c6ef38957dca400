"""Measure calibration, the prevalence's interval, and speed: python -m scripts.measure_study --help"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, ExplicitVRLittleEndian

from monai_siamgap import Bundle
from monai_siamgap.datasets.film_tags import journal_note
from monai_siamgap.files import require_empty, write_csv
from monai_siamgap.grades import KL_GRADES, PROBABILITY_COLUMNS, probability_cells
from monai_siamgap.inference.finding import COLUMNS
from monai_siamgap.inference.results.folder import FINISHED, JOURNAL
from monai_siamgap.inference.results.identity import key_of, stamp_of
from monai_siamgap.study.agreement import confusion, kappa
from monai_siamgap.study.duplicates import related_groups
from monai_siamgap.study.knee_table import BY_GRADE, knee_table
from monai_siamgap.study.loading import open_study
from monai_siamgap.study.prevalence import Sample
from monai_siamgap.study.site_map import Trial, apply_map, fit_map
from monai_siamgap.study.summarizing import sample_of


def measure_calibration(table: pd.DataFrame, results: Path, read: int, draws: int) -> None:
    """Calibrate on some random knees, and score the knees that are related to none of them."""
    table = table[table.is_graded & table.reader_grade.notna()]
    groups, random = related_groups(list(table.observation), results)[0], np.random.default_rng(0)
    probabilities, grades, rows = table[BY_GRADE].to_numpy(float), table.reader_grade.to_numpy(int), []
    for _ in range(draws):
        drawn = random.choice(len(table), read, replace=False)
        others = ~np.isin(groups, groups[drawn])
        before, truth = probabilities[others], grades[others]
        is_applied = Trial.of(probabilities[drawn], grades[drawn], groups[drawn]).has_gain
        after = apply_map(fit_map(probabilities[drawn], grades[drawn]), before) if is_applied else before
        row = {"applied": float(is_applied), "other knees": len(truth), "OA by readers": (truth >= 2).mean()}
        for name, it in (("before", before), ("after", after)):
            row |= {f"kappa {name}": kappa(confusion(truth, it.argmax(1))), f"p_oa {name}": it[:, 2:].sum(1).mean()}
        rows.append(row | {"gain": row["kappa after"] - row["kappa before"], "0.75 up": row["kappa after"] >= 0.75})
    print(f"\nCalibration on {read} of {len(table)} knees in {len(set(groups))} groups, {draws} draws")
    print(pd.DataFrame(rows).astype(float).describe(percentiles=[0.05, 0.95]).T.round(3).iloc[:, 1:].to_string())


def measure_coverage(table: pd.DataFrame, read: int, patients: int, draws: int) -> None:
    """Draw cohorts from the patients with replacement, read some knees of each, and compare with all readings."""
    whole, random = sample_of(table[table.random_grade.notna()]), np.random.default_rng(0)
    truth = np.array([(whole.grades >= 2).mean(), *((whole.grades == grade).mean() for grade in KL_GRADES)])
    members = [np.flatnonzero(whole.patients == it) for it in np.unique(whole.patients)]
    found = []
    for _ in range(draws):
        chosen = [members[it] for it in random.integers(len(members), size=patients)]
        knees, owners = np.concatenate(chosen), np.repeat(np.arange(patients), list(map(len, chosen)))
        grades = np.where(random.permutation(len(knees)) < read, whole.grades[knees], np.nan)
        oa, by_grade = Sample(whole.probabilities[knees], grades, owners).prevalence(corrected=True)
        alone = Sample(whole.probabilities[knees] * np.nan, grades, owners).prevalence(corrected=True)[0]
        found.append([list(it.values()) for it in (oa, *by_grade, alone)])
    (value, low, high), truth = np.transpose(found, (2, 0, 1)), np.r_[truth, truth[0]]
    columns = {"truth": truth, "bias": value.mean(0) - truth, "covered": ((low <= truth) & (truth <= high)).mean(0)}
    names = ["OA", *(f"KL {grade}" for grade in KL_GRADES), "OA, readings alone"]
    print(f"\nPrevalence from {read} read knees of {patients} patients, {draws} cohorts")
    print(pd.DataFrame(columns | {"width": (high - low).mean(0)}, names).round(3).to_string())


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
        row = dict.fromkeys(COLUMNS, "") | dict(zip(PROBABILITY_COLUMNS, probability_cells(KL_GRADES, p), strict=True))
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


def measure_speed(folder: Path, knees: int) -> None:
    """Time the whole command, without labels and with one for every knee."""
    require_empty(folder)
    write_synthetic(folder, knees)
    for name, labels in (("plain", []), ("labelled", ["--labels", folder / "labels.csv"])):
        command = [Path(sys.executable).with_name("siamgap"), "cohort", folder / "results", "--output", folder / name]
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(list(map(str, [*command, *labels])), check=True, stdout=subprocess.DEVNULL)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"{knees} knees, {name}: {time.perf_counter() - start:.0f} s, "
            f"{sum(used[:2]) - sum(before[:2]):.0f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["calibration", "coverage", "speed"])
    parser.add_argument("folder", type=Path, help="the results of siamgap predict; for speed, a new folder")
    parser.add_argument("--labels", type=Path, help="a grade for every knee of the results")
    parser.add_argument("--read", type=int, nargs="+", default=[100], help="the knees read in each draw")
    parser.add_argument("--draws", type=int, help="default: 100 for calibration, 1000 for coverage")
    options = parser.parse_args()
    if options.what == "speed":
        measure_speed(options.folder, 50_000)
        return
    table = knee_table(open_study(options.folder, options.labels))[0]
    for read in options.read:
        if options.what == "calibration":
            measure_calibration(table, options.folder, read, options.draws or 100)
        else:
            measure_coverage(table, read, 1000, options.draws or 1000)


if __name__ == "__main__":
    main()
