"""The loader of the MLflow model that a training logs: a table of files in, the rows of ``predictions.csv`` out."""

from typing import Any

import pandas as pd

from monai_siamgap import Grader
from monai_siamgap.records.rows import table_columns


class KneeModel:
    """A bundle behind MLflow's ``predict``."""

    def __init__(self, bundle: str) -> None:
        self._grader = Grader(bundle)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Grade the paths in the column ``file``. Empty cells are None, which JSON can carry and NaN cannot."""
        rows = [row for result in self._grader.read(model_input["file"]) for row in result.rows()]
        return pd.DataFrame(rows, columns=list(table_columns(self._grader.pipeline.measurements.infos)), dtype=object)


def _load_pyfunc(path: str) -> KneeModel:
    return KneeModel(path)
