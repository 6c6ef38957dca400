"""A finding that ``siamgap learn`` has learnt from a user's labels, such as osteophytes in each compartment."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from monai_siamgap.anatomy import Finding
from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.configs import class_name, without_modules
from monai_siamgap.errors import UserError
from monai_siamgap.files import short_hash, write_json
from monai_siamgap.measurements.base import Measurement
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.records.measurements import Column, MeasurementInfo, MeasurementResult

WHOLE_KNEE = ""
"""The part of a finding that is not of one compartment."""

_NO_FIBULA = "The compartments have no grade, since the fibula is not clear enough to tell medial from lateral."


@dataclass(frozen=True)
class OrdinalHead:
    """A linear score of some features, and the rising ``thresholds`` at which each of the later ``levels`` begins."""

    levels: list[int]
    weights: list[float]
    thresholds: list[float]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The levels of ``[..., F]`` features."""
        return np.take(self.levels, np.searchsorted(self.thresholds, features @ self.weights))


@dataclass(frozen=True)
class FindingModel:
    """The content of ``models/finding_NAME.json``.

    Attributes:
        heads: by part: ``medial``, ``lateral`` or ``WHOLE_KNEE``.
        words: for each level from 0, if the table had words.
        features: the :func:`features_hash` of the bundle that it was learnt with.
        metrics: by part, cross-validated.
    """

    heads: dict[str, OrdinalHead]
    words: list[str]
    features: str
    metrics: dict[str, dict[str, Any]]

    def save(self, path: Path) -> None:
        write_json(path, _MODEL.dump_python(self))


_MODEL = TypeAdapter(FindingModel)


class LearntFinding(Measurement):
    """Grades a finding from the features that the grader has computed anyway.

    Args:
        bundle: the folder of the bundle that has ``models/finding_NAME.json``.
        name: the finding's.

    Raises:
        UserError: if the bundle's network no longer gives the features that it was learnt from.
    """

    def __init__(self, bundle: str, name: str) -> None:
        source = Bundle(bundle)
        self.weights = [source.model_file(finding_file(name))]
        self.model = _MODEL.validate_json(self.weights[0].read_bytes())
        if self.model.features != features_hash(source):
            raise UserError(
                f"the finding {name} was learnt with other weights or steps than {source.root} now has; take it out of "
                "the measurements in inference.yaml, and learn it again"
            )
        self.info = finding_info(name, self.model)

    def __call__(self, knee: Finding, film: Radiograph) -> MeasurementResult:
        found = {part: features_of(knee, part) for part in self.model.heads}
        known = {part: it for part, it in found.items() if it is not None}
        values = {column_name(self.info.name, part): int(self.model.heads[part](it)) for part, it in known.items()}
        return MeasurementResult(values, remark="" if len(known) == len(found) else _NO_FIBULA)


def features_of(knee: Finding, part: str) -> np.ndarray | None:
    """A graded knee's own, or those of the patch that shows a compartment, if that is known."""
    if part == WHOLE_KNEE:
        return None if knee.features is None else knee.features.numpy()
    if knee.patch_features is None or not knee.fibula:
        return None
    return knee.patch_features[int((knee.fibula == "left") == (part == "medial"))].numpy()


def features_hash(bundle: Bundle) -> str:
    """Of all that decides a knee's features. A calibration changes none of it."""
    digest = hashlib.sha256()
    for name, weight in sorted(torch.load(bundle.weights, map_location="cpu", weights_only=True).items()):
        if not name.startswith(("head.", "calibration.")):
            digest.update(np.ascontiguousarray(weight.float().numpy()).data)
    steps = bundle.definition("preprocessing").get("transforms", [])[1:]
    return short_hash([digest.hexdigest(), without_modules([bundle.definition("network_def"), steps])])


def finding_file(name: str) -> str:
    """Its name in ``models/``."""
    return f"finding_{name}.json"


def finding_name(measurement: Any) -> str:
    """The name of the finding that a config's measurement is; empty for any other."""
    return measurement["name"] if class_name(measurement) == LearntFinding.__name__ else ""


def column_name(name: str, part: str) -> str:
    """``NAME_medial``, ``NAME_lateral`` or ``NAME``."""
    return f"{name}_{part}" if part else name


def finding_info(name: str, model: FindingModel) -> MeasurementInfo:
    """A finding's declaration."""
    title = (name[0].upper() + name[1:]).replace("_", " ")
    scale = ", ".join(f"{level} is {word}" for level, word in enumerate(model.words))
    kappas = " and ".join(
        f"{it['quadratic_kappa']['value']:.2f} ({f'{part}, ' * bool(part)}{it['knees']} knees)"
        for part, it in model.metrics.items()
    )
    return MeasurementInfo(
        name=name,
        title=title,
        columns=tuple(
            Column(
                column_name(name, part),
                f"{title}, {part or 'whole knee'}",
                label=part or "grade",
                part=part,
                kind="long",
                is_followed=True,
            )
            for part in model.heads
        ),
        legend=f"Learnt from this site's labels{f'; {scale}' * bool(scale)}.",
        method=f"{title} was graded by ordinal regression on the network's frozen features, fitted to the site's own "
        f"labels, with a cross-validated quadratic κ of {kappas}.",
        limits="A level near a border can change through noise alone.",
    )
