"""Handlers that write down a finished training. Only rank 0 writes."""

import logging
from typing import Any

import torch
from ignite.distributed import get_rank
from ignite.engine import Engine, Events

from monai_siamgap.inference.gradcam import KneeGradCAM
from monai_siamgap.outputs.drawing import contact_sheet, overlay
from monai_siamgap.training.comparison import comparison_table, cross_validation_name, finished_folds, pool, seen_before
from monai_siamgap.training.evaluation import write_evaluation
from monai_siamgap.training.export import export_bundle, inherited_digests
from monai_siamgap.training.handlers.outcome import outcome
from monai_siamgap.training.metrics import Predictions
from monai_siamgap.training.run import Run
from monai_siamgap.transforms import LoadCropd, StandardizeCrop

logger = logging.getLogger(__name__)

_EXAMPLES = 24


class _AtTheEnd:
    def __init__(self, run: Run, validator: Any = None) -> None:
        self.run, self.validator = run, validator

    def attach(self, engine: Engine) -> None:
        if self.validator:  # all ranks take part
            engine.add_event_handler(Events.COMPLETED, self.predictions)
        if not get_rank():
            engine.add_event_handler(Events.COMPLETED, self)

    def predictions(self, engine: Engine) -> Predictions:
        return outcome(engine).validated(self.validator, self.run.cohort.grades)

    def __call__(self, engine: Any) -> None:
        raise NotImplementedError


class WriteValidation(_AtTheEnd):
    """Writes ``validation/`` into the ``run``'s folder: what the ``validator`` finds of the final weights."""

    def __call__(self, engine: Any) -> None:
        result, folder = outcome(engine), self.run.folder / "validation"
        result.summary["grades_not_in_training"] = self.run.cohort.absent_grades("train")
        result.summary["knees_seen_before"] = len(self.run.val.among(inherited_digests(self.run, result.averaged)))
        result.summary = write_evaluation(self.predictions(engine), self.run.val.data, "val", folder, **result.summary)
        if tiles := self._examples(engine):
            contact_sheet(tiles, columns=5 if self.run.cohort.num_classes == 5 else 6).save(folder / "gradcam.png")

    def _examples(self, engine: Any) -> list[tuple[Any, str]]:
        """Grad-CAM for two dozen validation knees, spread evenly over the grades."""
        val, grades, gradcam, tiles = self.run.val, self.run.cohort.grades, KneeGradCAM(engine.network), []
        for label, grade in enumerate(grades):
            for knee in torch.where(val.labels == label)[0][: -(-_EXAMPLES // len(grades))].tolist():
                maps = gradcam.explain(self.validator.data_loader.inputs(val.crops[knee][None])).maps
                p = self.predictions(engine).probabilities[knee]
                crop = StandardizeCrop()(LoadCropd("image")(val.data[knee])["image"])
                caption = f"KL-{grade}, graded KL-{grades[p.argmax()]} ({p.max():.0%})"
                tiles += [] if maps is None else [(overlay(crop, maps[0]), caption)]
        return tiles


class CompareWithStart(_AtTheEnd):
    """Logs the validation metrics of the model that a fine-tuning started from, beside the new ones."""

    def __call__(self, engine: Any) -> None:
        bundle, grades, records = self.run.definition.bundle, self.run.cohort.grades, self.run.val.data
        if not set(grades) <= set(bundle.grades):
            logger.info("The starting model does not know all of these grades, so it cannot be compared")
            return
        pipeline = bundle.pipeline()
        network = pipeline.tuned_network(engine.state.device)
        logits = pipeline.logits_of([record["image"] for record in records], grades, network).cpu()
        models = {"starting": Predictions.of(logits, records, grades), "new": self.predictions(engine)}
        logger.info("The starting model beside the new one, on the validation split:\n%s", comparison_table(models))


class ExportBundle(_AtTheEnd):
    """Writes the final weights and their pipeline as ``bundle/`` into the ``run``'s folder."""

    def __call__(self, engine: Any) -> None:
        result = outcome(engine)
        logger.info(
            "The trained bundle is %s", export_bundle(self.run, engine.network, result.summary, result.averaged)
        )


class PoolFolds(_AtTheEnd):
    """After the last fold of a cross-validation, writes all folds' validations as one, into ``out_of_fold/``."""

    def __call__(self, engine: Any) -> None:
        if not (folds := finished_folds(self.run.folder)):
            logger.info("Once all folds lie beside each other in %s, their metrics are pooled", self.run.folder.parent)
            return
        pooled, folder, name = pool(folds), self.run.folder / "out_of_fold", cross_validation_name(folds)
        facts = {"name": name, "knees_seen_before": seen_before(folds)}
        outcome(engine).pooled = write_evaluation(pooled.predictions, pooled.records, "folds", folder, **facts)
        logger.info("The out-of-fold metrics are in %s", folder)
