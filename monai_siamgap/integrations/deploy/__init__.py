"""A MONAI Deploy application: a DICOM study in; a Structured Report, a Secondary Capture and JSON out."""

from pathlib import Path
from typing import Any

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Operator, OperatorSpec
from monai.deploy.core.arg_parser import parse_args, set_up_logging
from monai.deploy.core.runtime_env import RuntimeEnv

from monai_siamgap import Grader, UserError, __version__, predict
from monai_siamgap.files import write_json
from monai_siamgap.outputs.answers import answer
from monai_siamgap.prediction.inputs import find_files
from monai_siamgap.radiographs.tags import is_dicom
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import DEPLOY_RESULTS


class DicomFilesOperator(Operator):
    """Emits the paths of a study's DICOM files. The SDK's loader would stack the radiographs of a series."""

    def __init__(self, *args: Any, study: Path, **kwargs: Any) -> None:
        self.study = study
        super().__init__(*args, **kwargs)

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("files")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        files = [file for file in find_files([str(self.study)]) if _may_be_dicom(Path(file))]
        if not files:
            raise UserError(f"there is no DICOM file in {self.study}")
        op_output.emit(files, "files")


class KneeGradingOperator(Operator):
    """Grades the frontal knees among some files, and gives every other file a row that says why not."""

    def __init__(self, *args: Any, grader: Grader, output: Path, **kwargs: Any) -> None:
        self.grader, self.output = grader, output
        super().__init__(*args, **kwargs)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("files")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        predict(op_input.receive("files"), self.output, self.grader, report=False, dicom=True)
        results = ResultsFolder(self.output)
        write_json(self.output / DEPLOY_RESULTS, answer(results.films(), results.request, self.grader.bundle.notice))


class KneeGradingApp(Application):
    """Takes ``-i STUDY -o OUTPUT -m BUNDLE``, or the ``HOLOSCAN_*`` variables of a package."""

    name = "monai-siamgap"
    description = "Kellgren-Lawrence grades of knee radiographs, for research use only"
    version = __version__

    def compose(self) -> None:
        # Not init_app_context: its model factory knows only TorchScript and Triton models, and no bundle folder.
        options, environment = parse_args(self.argv), RuntimeEnv({"model": ("HOLOSCAN_MODEL_PATH", "")})
        set_up_logging(options.log_level)
        study, output = Path(options.input or environment.input), Path(options.output or environment.output)
        grader = Grader(_bundle_in(Path(model)) if (model := options.model or environment.model) else None)
        files = DicomFilesOperator(self, CountCondition(self, 1), study=study, name="dicom_files")
        self.add_flow(files, KneeGradingOperator(self, grader=grader, output=output, name="knee_grading"))


def _may_be_dicom(path: Path) -> bool:
    try:
        return is_dicom(path)
    except OSError:  # it gets a row that says so
        return True


def _bundle_in(models: Path) -> Path:
    """The packager puts each model in a folder of its own below the model path."""
    inner = list(models.glob("*/configs/metadata.json"))
    return inner[0].parents[1] if len(inner) == 1 else models
