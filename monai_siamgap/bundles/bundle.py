"""A model is a bundle folder: weights, and the configs and metadata that match them."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monai.bundle import ConfigParser

from monai_siamgap.bundles.configs import Config, class_name, expose, read_config, root_cause, standalone, write_config
from monai_siamgap.bundles.migration import upgrade_config
from monai_siamgap.errors import UserError
from monai_siamgap.files import require_empty, write_json
from monai_siamgap.networks import GradingNet
from monai_siamgap.networks.weights import load_strictly
from monai_siamgap.transforms.polarity import POLARITY_WEIGHTS

if TYPE_CHECKING:
    from monai_siamgap.inference.pipeline import Pipeline

FORMAT = 2
"""The version of what this package stores: trained bundles, checkpoints, runs and results folders."""

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the bundle inside the package; a checkout has it beside.
INSTALLED = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent / "bundle"
_LOCATOR, _JOINT_SPACE = "models/knee_locator.pt", "models/joint_space.pt"
# The ids of inference.yaml that change no grade
_NOT_PIPELINE = {
    *("bundle_root", "dataset_dir", "output_dir", "device", "report", "dicom", "features"),
    *("dataset", "evaluator", "initialize", "inference", "run", "_meta_"),
}


class Bundle:
    """A bundle folder. Its configs are code: open only bundles that you trust.

    Args:
        root: the folder, or a training run's output folder. By default, the installed bundle.

    Raises:
        UserError: if the folder is no bundle of this package's, or one of a later release.
    """

    def __init__(self, root: str | PathLike[str] | None = None) -> None:
        self.root = Path(root or INSTALLED).expanduser().resolve()
        if (self.root / "bundle" / "configs").is_dir():
            self.root /= "bundle"
        self.configs = self.root / "configs"
        try:
            self.metadata: dict[str, Any] = json.loads((self.configs / "metadata.json").read_bytes())
            self.format = self.metadata["siamgap_format"]
            classes = self.metadata["network_data_format"]["outputs"]["pred"]["channel_def"]
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"{self.root} is not a monai-siamgap bundle: see its configs/metadata.json") from error
        if self.format > FORMAT:
            raise UserError(f"{self.root} was written by a later monai-siamgap; upgrade the package")
        self.grades = [int(classes[str(index)].removeprefix("KL-")) for index in range(len(classes))]
        self.weights = self.root / "models" / "model.pt"
        self.locator_weights = (INSTALLED if self.format == 1 else self.root) / _LOCATOR
        self.joint_space_weights = (self.root if (self.root / _JOINT_SPACE).is_file() else INSTALLED) / _JOINT_SPACE
        self.training_digests = self.root / "models" / "training_knees.txt"

    @cached_property
    def version(self) -> str:
        """The bundle's version and a hash of all that decides a result, such as ``0.2.0+3fa9c21b``."""
        return self.version_with(self.config("inference.yaml"))

    def version_with(self, config: Config) -> str:
        """The version of these weights under an inference config, whose comments and order do not count."""
        files = (self.weights, self.locator_weights, self.joint_space_weights, POLARITY_WEIGHTS)
        pipeline = {name: value for name, value in config.items() if name not in _NOT_PIPELINE}
        content = json.dumps([[_hash(it) for it in files if it.is_file()], pipeline], sort_keys=True, default=str)
        return f"{self.metadata['version']}+{hashlib.sha256(content.encode()).hexdigest()[:8]}"

    @cached_property
    def weights_hash(self) -> str:
        """A hash of ``model.pt`` alone, by which results of format 1 name their model."""
        return _hash(self.weights)[:8]

    def config(self, name: str) -> Config:
        """One of the bundle's configs, in the present format."""
        config = read_config(self.configs / name)
        return upgrade_config(config, INSTALLED / "configs") if self.format == 1 else config

    def network(self) -> GradingNet:
        """The trained network, on the CPU and in evaluation mode."""
        return self.load_into(self._build("network_def"))

    def pipeline(self) -> "Pipeline":
        """The trained network, with the steps before and after it."""
        return self._build("pipeline")

    def load_into(self, network: GradingNet) -> GradingNet:
        """Give a network the bundle's weights, which must fit it exactly."""
        load_strictly(network, self.weights)
        if network.head.out_features != len(self.grades):
            raise UserError(f"{self.weights} does not have the grades that the bundle's metadata.json names")
        return network

    def definition(self, name: str) -> Any:
        """A part of ``inference.yaml``, as data that stands alone."""
        return standalone(self._parser(), name)

    def crop_steps(self) -> list[Config]:
        """The configs of the ``preprocessing`` between finding a knee and cutting its patches."""
        steps = self.definition("preprocessing").get("transforms", [])
        if [class_name(step) for step in steps[:1] + steps[-1:]] != ["LocateKneed", "CutPatchPaird"]:
            raise UserError(
                f"the preprocessing of {self.root} does not run from LocateKneed to CutPatchPaird, so training cannot "
                "follow it; set train#preprocessing and validate#dataloader#transform yourself"
            )
        return steps[1:-1]

    def trained_on(self) -> set[str]:
        """The :attr:`CropDataset.digests` of the knees that the weights were fitted to."""
        return set(self.training_digests.read_text().split()) if self.training_digests.is_file() else set()

    def copy_to(self, folder: Path) -> None:
        """Copy the bundle into a new or empty folder, in the present format and without exports, which go stale."""
        require_empty(folder)
        kept = [self.root / "LICENSE", self.weights, self.training_digests, *self.configs.iterdir()]
        sources = {it.relative_to(self.root): it for it in [*kept, *self.root.glob("docs/*")]}
        sources |= {Path(_LOCATOR): self.locator_weights, Path(_JOINT_SPACE): self.joint_space_weights}
        for name, source in sources.items():
            if source.is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, folder / name)
        if self.format < FORMAT:
            for path in self.configs.glob("*.yaml"):
                write_config(folder / "configs" / path.name, self.config(path.name), "Converted from format 1")
            write_json(folder / "configs" / "metadata.json", self.metadata | {"siamgap_format": FORMAT})

    def _parser(self) -> ConfigParser:
        return expose(ConfigParser(self.config("inference.yaml") | {"bundle_root": str(self.root)}))

    def _build(self, name: str) -> Any:
        try:
            return self._parser().get_parsed_content(name)
        except (RuntimeError, ImportError, KeyError, ValueError) as error:
            if isinstance(cause := root_cause(error), UserError):
                raise cause from None
            raise UserError(f"{self.configs / 'inference.yaml'} cannot build its {name}: {cause!r}") from error


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def open_bundles(folders: Sequence[str] | str) -> list[Bundle]:
    """The bundles that a setting names, in a list or with commas between them."""
    names = folders if isinstance(folders, list | tuple) else str(folders).strip("[]").split(",")
    return [Bundle(name) for name in map(str.strip, map(str, names)) if name]
