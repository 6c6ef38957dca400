"""A model is a bundle folder: weights, and the configs and metadata that match them."""

import hashlib
import json
import re
import shutil
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monai_siamgap.errors import UserError
from monai_siamgap.files import require_empty

if TYPE_CHECKING:
    from monai_siamgap.networks import GradingNet

FORMAT = 2
"""The version of what this package stores: trained bundles, checkpoints, runs and results folders."""

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the bundle inside the package; a checkout has it beside.
_INSTALLED = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent / "bundle"


class Bundle:
    """A bundle folder. Its configs are code: open only bundles that you trust.

    Args:
        root: the folder, or a training run's output folder. By default, the installed bundle.

    Raises:
        UserError: if the folder is no bundle of this package's, or one of a later release.
    """

    def __init__(self, root: str | PathLike[str] | None = None) -> None:
        self.root = Path(root or _INSTALLED).expanduser().resolve()
        if (self.root / "bundle" / "configs").is_dir():
            self.root /= "bundle"
        self.configs = self.root / "configs"
        self.weights = self.root / "models" / "model.pt"
        self.locator_weights = self.root / "models" / "knee_locator.pt"
        self.training_digests = self.root / "models" / "training_knees.txt"
        try:
            self.metadata: dict[str, Any] = json.loads((self.configs / "metadata.json").read_bytes())
            stored_format = self.metadata["siamgap_format"]
            classes = self.metadata["network_data_format"]["outputs"]["pred"]["channel_def"]
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"{self.root} is not a monai-siamgap bundle: see its configs/metadata.json") from error
        if stored_format > FORMAT:
            raise UserError(f"{self.root} was written by a later monai-siamgap; upgrade the package")
        self.grades = [int(classes[str(index)].removeprefix("KL-")) for index in range(len(classes))]

    @cached_property
    def version(self) -> str:
        """The bundle's version and a hash of all that decides a grade, such as ``0.1.0+3fa9c21b``.

        That is all weights, and what ``inference.yaml`` says: its comments, order and line ends do not count.
        """
        import yaml

        try:
            pipeline = yaml.safe_load((self.configs / "inference.yaml").read_bytes())
        except yaml.YAMLError as error:
            raise UserError(f"{self.configs / 'inference.yaml'} is not valid YAML; correct it") from error
        weights = [_hash(path) if path.is_file() else "" for path in (self.weights, self.locator_weights)]
        content = json.dumps([weights, pipeline], sort_keys=True, default=str)
        return f"{self.metadata['version']}+{hashlib.sha256(content.encode()).hexdigest()[:8]}"

    @cached_property
    def weights_hash(self) -> str:
        """A hash of ``model.pt`` alone, by which results of format 1 name their model."""
        return _hash(self.weights)[:8]

    def network(self) -> "GradingNet":
        """The trained network, on the CPU and in evaluation mode."""
        from monai.bundle import ConfigParser

        from monai_siamgap.networks.weights import load_strictly

        definition = ConfigParser.load_config_file(self.configs / "inference.yaml")["network_def"]
        network = ConfigParser({"network_def": definition}).get_parsed_content("network_def")
        load_strictly(network, self.weights)
        if network.head.out_features != len(self.grades):
            raise UserError(f"{self.weights} does not have the grades that the bundle's metadata.json names")
        return network

    def describe(self, network: "GradingNet") -> None:
        """Rewrite ``network_def`` in ``inference.yaml`` to build a network, and leave the rest of the file alone."""
        config = self.configs / "inference.yaml"
        definition = {"_target_": f"monai_siamgap.networks.{type(network).__name__}"} | network.arguments()
        block = "network_def:\n" + "".join(f"  {name}: {value}\n" for name, value in definition.items())
        config.write_text(re.sub(r"(?m)^network_def:.*\n( .*\n)*", block, config.read_text("utf-8")), "utf-8")

    def trained_on(self) -> set[str]:
        """The :attr:`CropDataset.digests` of the knees that the weights were fitted to."""
        return set(self.training_digests.read_text().split()) if self.training_digests.is_file() else set()

    def copy_to(self, folder: Path) -> None:
        """Copy the bundle into a new or empty folder, without exports of its weights, which would go stale."""
        require_empty(folder)
        kept = [self.root / "LICENSE", self.weights, self.locator_weights, self.training_digests]
        for source in [*kept, *self.configs.iterdir(), *self.root.glob("docs/*")]:
            if source.is_file():
                target = folder / source.relative_to(self.root)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def open_bundles(folders: Sequence[str] | str) -> list[Bundle]:
    """The bundles that a setting names, in a list or with commas between them."""
    names = folders if isinstance(folders, list | tuple) else str(folders).strip("[]").split(",")
    return [Bundle(name) for name in map(str.strip, map(str, names)) if name]
