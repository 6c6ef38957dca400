"""The first line of a journal: what decides a folder's results."""

from dataclasses import dataclass, replace
from typing import Self

from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.records.models import ModelInfo, best_described


@dataclass(frozen=True, kw_only=True)
class Request:
    """What was asked of ``predict`` or the service.

    Attributes:
        inputs: the keys of the files and folders that were given, which also salt the patients' pseudonyms.
        model: the grader.
        measurements: every one that any row may have, in its latest declaration.
        report, dicom, features, locate, shard: the options.
        served: whether the folder is the service's store.
    """

    inputs: tuple[str, ...]
    model: ModelInfo
    measurements: tuple[MeasurementInfo, ...] = ()
    report: bool = False
    dicom: bool = False
    features: bool = False
    locate: bool = True
    shard: tuple[int, int] = (1, 1)
    served: bool = False

    def difference(self, other: Self) -> str | None:
        """The name of a setting that keeps two requests' results apart, if there is one.

        Measurements do so only if two of them claim one column.
        """
        if not self.model.is_same(other.model):
            return "model"
        owners = {column.name: info.name for info in other.measurements for column in info.columns}
        if any(owners.get(it.name, info.name) != info.name for info in self.measurements for it in info.columns):
            return "measurements"
        settings = ("inputs", "report", "dicom", "features", "locate", "shard", "served")
        return next((name for name in settings if getattr(self, name) != getattr(other, name)), None)

    def after(self, earlier: Self) -> Self:
        """This request in a folder that has an earlier one's results, of which no column is lost."""
        infos = {info.name: info for info in earlier.measurements}
        for info in self.measurements:
            names = {column.name for column in info.columns}
            dropped = [it for it in infos.get(info.name, info).columns if it.name not in names]
            infos[info.name] = replace(info, columns=(*info.columns, *dropped))
        return replace(self, model=best_described(self.model, earlier.model), measurements=tuple(infos.values()))
