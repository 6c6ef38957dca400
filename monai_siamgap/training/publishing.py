"""The end of a training: calibrate the network, evaluate it, and write it as a bundle."""

import copy
import logging
import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch
from ignite.engine import Engine, Events

from monai_siamgap.errors import UserError
from monai_siamgap.files import write_json
from monai_siamgap.inference.drawing import contact_sheet, overlay
from monai_siamgap.inference.gradcam import KneeGradCAM
from monai_siamgap.networks.weights import mean_weights
from monai_siamgap.runtime.bundles import FORMAT, Bundle, open_bundles
from monai_siamgap.runtime.distributed import rank
from monai_siamgap.training.evaluation import write_evaluation
from monai_siamgap.training.metrics import KNEES_TO_CALIBRATE
from monai_siamgap.training.run import Run
from monai_siamgap.transforms import CROP_SIZE, CutPatchPair

logger = logging.getLogger(__name__)


class Publish:
    """When training completes, writes ``validation/`` and ``bundle/`` into the run's folder.

    Args:
        run: the run.
        template: the bundle that the config belongs to, which lends its configs and locator.
        validator: an evaluator of the network with a ``CollectPredictions`` handler.
        average_with: the bundles of other fine-tunings from the same weights, to average with.
        calibrate: fit the network's temperature to the validation knees.
        half_weights: store the large tensors as float16. All figures are measured after the rounding.
    """

    def __init__(
        self,
        run: Run,
        template: Bundle,
        validator: Any,
        average_with: Sequence[str] | str,
        calibrate: bool,
        half_weights: bool,
    ) -> None:
        self.run, self.template, self.validator = run, template, validator
        self.calibrate, self.half_weights = calibrate, half_weights
        self.network, self.siblings = validator.network, open_bundles(average_with)
        if self.siblings and not run.settings["finetune"]:
            raise UserError("average_with needs --finetune true: only networks from one start can be averaged")
        for sibling in self.siblings:
            if sibling.grades != run.cohort.grades or sibling.network().arguments() != self.network.arguments():
                raise UserError(f"{sibling.root} has other grades or another network, so it cannot be averaged in")

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.COMPLETED, self._publish)

    def _publish(self) -> None:
        self.network.load_state_dict(mean_weights([self.network, *(it.network() for it in self.siblings)]))
        self.network.load_state_dict(self._stored_weights())
        self.validator.run()
        predictions, facts = self.validator.state.predictions, {}
        if self.calibrate:
            log_prior = self.network.calibration.log_prior.cpu().numpy()
            temperature = predictions.best_temperature(log_prior)
            self.network.calibration.temperature.fill_(temperature)
            crossed = predictions.cross_calibrated(log_prior).intervals()["calibration_error"]
            facts = {"temperature": round(temperature, 4), "cross_validated_calibration_error": crossed}
            predictions = predictions.tempered(temperature, log_prior)
            logger.info("The validation knees give a temperature of %.2f, which the figures below include", temperature)
            if len(self.run.val) < KNEES_TO_CALIBRATE:
                logger.warning("With only %d validation knees, the probabilities are rough", len(self.run.val))
        if rank():
            return
        summary = write_evaluation(predictions, self.run.val, "val", self.run.folder / "validation", **facts)
        self._draw_examples(self.run.folder / "validation" / "gradcam.png")

        partial, final = self.run.folder / ".bundle.partial", self.run.folder / "bundle"
        shutil.rmtree(partial, ignore_errors=True)
        self.template.copy_to(partial)
        self._fill(Bundle(partial), summary)
        shutil.rmtree(final, ignore_errors=True)  # only if this run was killed between here and its last note
        partial.rename(final)
        logger.info("The trained bundle is %s", final)

    def _stored_weights(self) -> dict[str, torch.Tensor]:
        return {
            name: (value.half() if self.half_weights and value.ndim > 1 else value).cpu().contiguous()
            for name, value in self.network.state_dict().items()
        }

    def _draw_examples(self, path: Path) -> None:
        """Grad-CAM for two dozen validation knees, spread evenly over the grades."""
        val, grades = self.run.val, self.run.cohort.grades
        by_grade = [torch.where(val.labels == label)[0] for label in range(len(grades))]
        knees = torch.cat([group[: -(-24 // len(grades))] for group in by_grade])
        explain, tiles = KneeGradCAM(self.network), []
        for crop, label in zip(val.crops[knees], val.labels[knees], strict=True):
            (logits,), (heat,) = explain(CutPatchPair(self.network.whole_crop)(crop)[None])
            caption = f"KL-{grades[label]}, graded KL-{grades[logits.argmax()]} ({logits.softmax(0).max():.0%})"
            tiles.append((overlay(crop, heat), caption))
        contact_sheet(tiles, columns=5 if len(grades) == 5 else 6).save(path)

    def _fill(self, bundle: Bundle, summary: dict[str, Any]) -> None:
        """Replace all that the template says about its own weights."""
        bundle.weights.parent.mkdir(exist_ok=True)
        torch.save(self._stored_weights(), bundle.weights)
        parents = [self.template, *self.siblings] if self.run.settings.get("finetune") else []
        inherited = {digest for parent in parents for digest in parent.trained_on()}
        if seen := self.run.val.among(inherited):
            logger.warning("These figures flatter: the starting weights learnt from %d validation knees", len(seen))
        bundle.training_digests.write_text("\n".join(sorted(inherited.union(self.run.train.digests))) + "\n")

        bundle.describe(self.network)
        metadata = self._metadata(summary)
        write_json(bundle.configs / "metadata.json", metadata)
        (bundle.root / "docs").mkdir(exist_ok=True)
        (bundle.root / "docs" / "README.md").write_text(self._model_card(metadata), "utf-8")
        (bundle.root / "docs" / "data_license.txt").write_text(self._data_terms(), "utf-8")

    def _metadata(self, summary: dict[str, Any]) -> dict[str, Any]:
        names = [f"KL-{grade}" for grade in self.run.cohort.grades]
        metadata = copy.deepcopy(self.template.metadata)
        metadata["network_data_format"]["outputs"]["pred"] |= {
            "num_channels": len(names),
            "channel_def": {str(index): name for index, name in enumerate(names)},
        }
        if self.network.whole_crop:
            crop = {"num_channels": 1, "spatial_shape": [CROP_SIZE] * 2, "channel_def": {"0": "the knee's whole crop"}}
            metadata["network_data_format"]["inputs"]["image"] |= crop
            metadata["image_classes"] = "one knee's crop, with zero mean and unit variance"
        return metadata | {
            "siamgap_format": FORMAT,
            "changelog": {metadata["version"]: "trained with monai-siamgap"},
            "monai_version": monai.__version__,
            "pytorch_version": torch.__version__.split("+")[0],
            "numpy_version": np.__version__,
            "description": f"A network that tells {', '.join(names)} apart in frontal knee radiographs",
            "data_source": self._origin(),
            "label_classes": ", ".join(names),
            "pred_classes": f"calibrated logits for {', '.join(names)}" if self.calibrate else "logits",
            "eval_metrics": {name: figure["value"] for name, figure in summary["metrics"].items()},
            "validation": summary,
            "training": self.run.shareable_settings,
        }

    def _origin(self) -> str:
        origin = f"{len(self.run.train)} training knees with the fingerprint {self.run.fingerprint}"
        if self.run.settings.get("finetune"):
            origin += f", starting from the weights of model {self.template.version}"
        if self.siblings:
            origin += f", and was averaged with {', '.join(sibling.version for sibling in self.siblings)}"
        return origin

    def _model_card(self, metadata: dict[str, Any]) -> str:
        summary = metadata["validation"]
        head = f"""\
            # A retrained knee grader

            {metadata["description"]}. For research, not diagnosis.
            It gives every knee one of these grades, whatever the knee's true grade is.

            It learnt from {metadata["data_source"]}; `configs/metadata.json` has the settings.
            Grade with it: `siamgap predict FOLDER --output DIR --bundle THIS_FOLDER`.

            Figures on {summary["knees"]} validation knees, with 95 % intervals bootstrapped over patients.
            `early_oa` is KL-0 against KL-2.

            | Figure | Value | Interval |
            | --- | --- | --- |
            """
        row = "| {} | {value:.3f} | {low:.3f} to {high:.3f} |\n"
        return textwrap.dedent(head) + "".join(row.format(name, **it) for name, it in summary["metrics"].items())

    def _data_terms(self) -> str:
        notice = "models/model.pt was trained on its maker's own dataset, whose terms apply to it.\n\n"
        notice += "The bundle that it was made from, which gave the locator and any starting weights, says:\n\n"
        inherited = self.template.root / "docs" / "data_license.txt"
        return notice + (inherited.read_text("utf-8").removeprefix(notice) if inherited.is_file() else "")
