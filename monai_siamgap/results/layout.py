"""The files that make up a results folder, told apart from whatever else is put there."""

import re
from collections import defaultdict
from pathlib import Path

JOURNAL, TABLE, REPORT, NOT_IMAGES = "siamgap-journal.jsonl", "predictions.csv", "report.html", "not_images.csv"
DEPLOY_RESULTS, FEATURES, READINGS = "results.json", "features.npy", "readings.csv"
SAMPLES, SHOWN, CALIPERS = "samples.json", "shown.csv", "calipers.csv"
FINISHED = ".finished"  # holds the keys of the whole cohort's files, in order
PICTURES, DICOM, FEATURE_PARTS = "report_files", "dicom", ".features"
DROPPED, STUDY = "films", "siamgap-study"
"""The folders of ``siamgap open``: dropped films; and the label table, the user's choices, summaries and bundles."""

_ATTACHMENTS = {
    PICTURES: re.compile(r"([0-9a-f]{16})(-\d+(-map)?)?\.jpg"),
    DICOM: re.compile(r"([0-9a-f]{16})-s[rc]\.dcm"),
    FEATURE_PARTS: re.compile(r"([0-9a-f]{16})\.npy"),
}


def results_folder_of(file: Path) -> Path | None:
    """The results folder that a file is a part of; None for any other file, even if it lies in such a folder."""
    if file.name in (JOURNAL, TABLE, REPORT, NOT_IMAGES, DEPLOY_RESULTS, FEATURES, READINGS, SAMPLES, SHOWN, CALIPERS):
        folder = file.parent
    elif (pattern := _ATTACHMENTS.get(file.parent.name)) and pattern.fullmatch(file.name):
        folder = file.parent.parent
    else:
        return None
    return folder if (folder / JOURNAL).is_file() else None


def attachments(folder: Path, key: str = "") -> dict[str, list[Path]]:
    """The pictures, features and DICOM results in a folder, by their film's key; or those of one ``key``.

    Half-written ones have the key ``""``.
    """
    found = defaultdict(list)
    for name, pattern in _ATTACHMENTS.items():
        for path in (folder / name).glob(f"{key}*"):
            if match := pattern.fullmatch(path.name):
                found[match[1]].append(path)
            elif pattern.fullmatch(path.name.removeprefix(".").removesuffix(".partial")):
                found[""].append(path)
    return dict(found)
