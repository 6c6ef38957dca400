"""What a running ``train.yaml`` has built, as data: the settings to record, and the pipeline to publish."""

import inspect
import logging
import re
from typing import Any

from monai.bundle import ConfigParser

from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.configs import Config, class_name, leaves, standalone, without_modules
from monai_siamgap.bundles.overrides import PATHS
from monai_siamgap.errors import UserError
from monai_siamgap.measurements.learnt import finding_name
from monai_siamgap.networks import GradingNet

logger = logging.getLogger(__name__)

# These say where a run happens and what watches it, and not what it computes.
_NOT_SETTINGS = re.compile(
    rf"({'|'.join(PATHS)}|device|tracking_uri|experiment_name|mlflow_tags|check_crops|_meta_|bundle|torch_device|cohort"
    r"|training_run|initialize|finalize|network_def|network\._target_|handlers|(train|validate)\.(handlers|preprocessing"
    r"|postprocessing|key_metric|additional_metrics|dataset|\w+\.(key_\w+|additional_metrics|postprocessing|decollate)))\b"
)

# What a run records if a handler is removed
_WITHOUT_HANDLER: dict[str, Config] = {
    "ResolutionSchedule": {"resolutions": None},
    "ClipGradients": {"max_grad_norm": None},
    "KeepBest": {"keep_best": False},
    "AverageWeights": {"average_with": []},
    "RoundToHalf": {"half_weights": False},
    "Calibrate": {"calibrate": False, "slip": 0.0},
}


class Definition:
    """Reads a training's config.

    Raises:
        UserError: if a setting would have no effect, or the pipeline could not be published.
    """

    def __init__(self, parser: ConfigParser) -> None:
        self._parser, self._config = parser, parser.get()
        self._network: GradingNet = parser.get_parsed_content("network")
        self.bundle: Bundle = parser.get_parsed_content("bundle")
        self.finetune: bool = parser.get_parsed_content("finetune")
        self._refuse_ineffective_settings()
        self._steps = self._validation_steps()
        measurements = self.bundle.config("inference.yaml").get("measurements") or ()
        self._measurements = [it for it in measurements if not finding_name(it)]
        self.dropped_findings = list(filter(None, map(finding_name, measurements)))
        if self.dropped_findings:
            logger.warning("%s", self.note_on_findings)

    @property
    def note_on_findings(self) -> str:
        """What became of the findings that the bundle had learnt, if it had any."""
        names = ", ".join(self.dropped_findings)
        return names and (
            f"Training changes the features, so the new bundle lacks the findings that were learnt from them: {names}. "
            "Learn them again with siamgap learn."
        )

    def settings(self) -> dict[str, Any]:
        """Every value that decides what the training computes, by its id."""
        computed = {"resolutions": self._parser.get_parsed_content("resolutions")}
        computed["learning_rate"] = self._parser.get_parsed_content("optimizer").defaults["lr"]
        handlers = self._handlers()
        for handler, settings in _WITHOUT_HANDLER.items():
            computed |= {} if handler in handlers else settings
        found = {name: value for name, value in leaves(self._config | computed) if not _NOT_SETTINGS.match(name)}
        network = self._network_def() if self.finetune else standalone(self._parser, "network_def") | self._arguments()
        if network.get("trunk") != "paper":
            network.pop("init_gain", None)
        found |= leaves(network, "network_def")
        found |= leaves({"preprocessing": self._steps})
        found |= leaves(self._flat("train::preprocessing"), "train.preprocessing.steps")
        for name in ("network_def.pretrained", "network_def.resolution" if computed["resolutions"] else ""):
            found.pop(name, None)
        if self.finetune:
            found["starting_weights"] = self.bundle.weights_hash
        named = without_modules(found)
        return {name: value for name, value in named.items() if not re.match(r"(\[')?[@$]", str(value))}

    def inference_config(self) -> Config:
        """The bundle's ``inference.yaml``, with the network as it is now and the steps that it was validated with."""
        config = self.bundle.config("inference.yaml")
        locate = {"_target_": "monai_siamgap.anatomy.LocateKneed", "keys": "image", "bundle": "@bundle_root"}
        checked = {"_target_": "monai_siamgap.inference.CheckedInferer", "bundle": "@bundle_root"}
        softmax = {"_target_": "Activationsd", "keys": "pred", "softmax": True}
        return config | {
            **({"imports": self._config["imports"]} if "imports" in self._config else {}),
            "network_def": self._network_def(),
            "preprocessing": {"_target_": "Compose", "transforms": [locate, *self._steps]},
            "inferer": checked | {"inferer": standalone(self._parser, "validate::inferer")},
            "postprocessing": {"_target_": "Compose", "transforms": [softmax]},
            "measurements": self._measurements,
        }

    def _handlers(self) -> set[str]:
        """The class names of the trainer's handlers that are switched on."""
        return {
            class_name(it)
            for index, it in enumerate(self._config["train"]["handlers"])
            if isinstance(it, dict)
            and not self._parser.get_parsed_content(f"train::handlers::{index}::_disabled_", default=False)
        }

    def _arguments(self) -> Config:
        """The network's arguments, except a trunk that was given by its ``_target_``."""
        return {name: value for name, value in self._network.arguments().items() if value is not None}

    def _network_def(self) -> Config:
        source = self.bundle.definition("network_def") if self.finetune else standalone(self._parser, "network_def")
        for name in ("pretrained", "init_gain", "dropout"):  # they only say how training starts
            source.pop(name, None)
        if isinstance(trunk := source.get("trunk"), dict) and _takes_pretrained(trunk):
            trunk["pretrained"] = False
        return source | self._arguments()

    def _flat(self, name: str) -> list[Config]:
        """A chain of transforms as one list, with the bundle's own steps in place of ``crop_steps``."""

        def steps(config: Config) -> list[Config]:
            if class_name(config) == "Compose":
                return [step for item in config["transforms"] for step in steps(item)]
            return self.bundle.crop_steps() if class_name(config) == "crop_steps" else [config]

        return [step for step in steps(standalone(self._parser, name)) if not step.get("_disabled_")]

    def _validation_steps(self) -> list[Config]:
        load, *steps = self._flat("validate::preprocessing")
        if class_name(load) != "LoadCropd":
            raise UserError("preprocessing must start with LoadCropd, which reads files as grading does")
        if repeated := [step for index, step in enumerate(steps) if step in steps[:index]]:
            raise UserError(f"preprocessing has {class_name(repeated[0])} twice; the bundle has it, so do not add it")
        return steps + self._flat("validate::dataloader::transform")

    def _refuse_ineffective_settings(self) -> None:
        get, asked = self._parser.get_parsed_content, standalone(self._parser, "network_def")
        if self.finetune:
            usual, built = self.bundle.config("train.yaml")["network_def"], self._network_def()
            for name, value in asked.items():
                is_start = name in ("num_classes", "dropout") or (name, value) == ("init_gain", 1)
                if not is_start and value not in (usual.get(name), built.get(name)):
                    raise UserError(f"fine-tuning keeps the bundle's network, so network_def#{name} cannot be {value}")
        is_trained = self.finetune or self._config["network"].get("trunk_from") or asked.get("pretrained")
        is_trained = is_trained or (isinstance(asked.get("trunk"), dict) and asked["trunk"].get("pretrained", True))
        if self._network.frozen_stages and not is_trained:
            raise UserError("frozen_stages would keep random weights; add --finetune true, or a pretrained trunk")
        if "resolution" in asked and get("resolutions"):
            raise UserError("resolutions replaces network_def#resolution; give only --resolutions")
        if get("slip") and not get("calibrate"):
            raise UserError("slip is a part of calibration; add --calibrate true")
        if get("keep_best") and get("val_interval") > get("epochs"):
            raise UserError("keep_best needs a validation, and val_interval is above the number of epochs")


def _takes_pretrained(component: Config) -> bool:
    """Whether a trunk would download weights each time that the trained bundle is opened."""
    builder = ConfigParser({"it": {"_target_": component["_target_"], "_mode_": "callable"}}).get_parsed_content("it")
    return "pretrained" in component or "pretrained" in inspect.signature(builder).parameters
