"""A model is a bundle folder: weights, and the configs and metadata that match them."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monai.bundle import ConfigParser

from monai_siamgap.bundles.configs import Config, class_name, expose, read_config, root_cause, standalone, write_config
from monai_siamgap.bundles.migration import JOINT_SPACE, LOCATOR, RIM, model_file, upgrade_config, upgrade_metadata
from monai_siamgap.errors import UserError
from monai_siamgap.files import file_digest, require_empty, write_json
from monai_siamgap.networks import GradingNet
from monai_siamgap.networks.weights import load_strictly
from monai_siamgap.records.models import ModelInfo
from monai_siamgap.release import FORMAT, INSTALLED

if TYPE_CHECKING:
    from monai_siamgap.inference.pipeline import Pipeline

_EXPORTS = (".ts", ".onnx")  # they go stale
_CARD = Path("docs", "README.md")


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
        self.metadata = upgrade_metadata(self.metadata)
        self.grades = [int(classes[str(index)].removeprefix("KL-")) for index in range(len(classes))]
        self.weights = self.root / "models" / "model.pt"
        self.training_digests = self.root / "models" / "training_knees.txt"

    @cached_property
    def model(self) -> ModelInfo:
        """What results say of the model that this bundle's pipeline is."""
        return self.pipeline().model

    @property
    def version(self) -> str:
        """The bundle's version and a hash of all that decides a grade, such as ``0.3.0+3fa9c21b``."""
        return self.model.version

    @property
    def notice(self) -> str:
        """What the model may be used for."""
        return self.metadata["intended_use"]

    @cached_property
    def weights_hash(self) -> str:
        """A hash of ``model.pt`` alone."""
        return file_digest(self.weights)[:8]

    def model_file(self, name: str) -> Path:
        """A file of ``models/``.

        Raises:
            UserError: if there is none.
        """
        if not (path := model_file(self.root, self.format, name)).is_file():
            raise UserError(f"the bundle has no weights at {path}")
        return path

    def config(self, name: str) -> Config:
        """One of the bundle's configs, in the present format."""
        return upgrade_config(read_config(self.configs / name), self.format)

    def network(self) -> GradingNet:
        """The trained network, on the CPU and in evaluation mode."""
        return self.load_into(self.build("network_def"))

    def pipeline(self) -> "Pipeline":
        """The trained network, with the steps before and after it."""
        return self.build("pipeline")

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
        """Copy the bundle into a new or empty folder, in the present format and without exports."""
        require_empty(folder)
        kept = [self.root / "LICENSE", *self.configs.iterdir(), *self.root.glob("docs/*")]
        sources = {it.relative_to(self.root): it for it in kept}
        models = {it.name for it in self.root.glob("models/*") if it.suffix not in _EXPORTS}
        models |= {LOCATOR, JOINT_SPACE, RIM}
        sources |= {Path("models", name): model_file(self.root, self.format, name) for name in models}
        for name, source in sources.items():
            if source.is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, folder / name)
        if self.format < FORMAT:
            for it in self.configs.glob("*.yaml"):
                write_config(folder / "configs" / it.name, self.config(it.name), f"Converted from format {self.format}")
            write_json(folder / "configs" / "metadata.json", self.metadata)

    @contextmanager
    def changed_copy(self, folder: Path) -> Iterator["Bundle"]:
        """A copy to change, which comes into a new or empty folder only once that is done."""
        partial = folder.absolute().with_name(f".{folder.absolute().name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            self.copy_to(partial)
            yield Bundle(partial)
            folder.mkdir(exist_ok=True)
            for path in sorted(partial.iterdir(), key=lambda it: it.name == "configs"):  # without them it is no bundle
                shutil.move(path, folder / path.name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    @property
    def card(self) -> str:
        """The model card, if there is one."""
        return path.read_text("utf-8") if (path := self.root / _CARD).is_file() else ""

    def write_card(self, text: str) -> None:
        """Replace the model card."""
        (self.root / _CARD).parent.mkdir(exist_ok=True)
        (self.root / _CARD).write_text(text, "utf-8")

    def build(self, name: str) -> Any:
        """A part of ``inference.yaml``."""
        try:
            return self._parser().get_parsed_content(name)
        except (RuntimeError, ImportError, KeyError, ValueError) as error:
            if isinstance(cause := root_cause(error), UserError):
                raise cause from None
            raise UserError(f"{self.configs / 'inference.yaml'} cannot build its {name}: {cause!r}") from error

    def _parser(self) -> ConfigParser:
        return expose(ConfigParser(self.config("inference.yaml") | {"bundle_root": str(self.root)}))


def open_bundles(folders: Sequence[str] | str) -> list[Bundle]:
    """The bundles that a setting names, in a list or with commas between them."""
    names = folders if isinstance(folders, list | tuple) else str(folders).strip("[]").split(",")
    return [Bundle(name) for name in map(str.strip, map(str, names)) if name]
