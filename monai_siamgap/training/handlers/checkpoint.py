"""Resuming a killed training."""

import logging
from typing import Any

import torch
from ignite.distributed import get_rank
from ignite.engine import Engine, Events

from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic
from monai_siamgap.training.distributed import gather
from monai_siamgap.training.handlers.outcome import outcome
from monai_siamgap.training.run import Run

logger = logging.getLogger(__name__)


class Checkpoint:
    """Saves ``checkpoint.pt`` after each epoch, and starts from it if it is there.

    It holds no random state, since :class:`SeedEpochs` derives that anew. MONAI's ``CheckpointSaver`` and
    ``CheckpointLoader`` do not serve here: the first cannot keep one name on disk through a power cut, and the second
    needs the file to exist, and on every machine.

    Args:
        run: where to save.
        parts: what has a state besides the trainer and its handlers, by name.
    """

    def __init__(self, run: Run, parts: dict[str, Any]) -> None:
        self.path = run.folder / "checkpoint.pt"
        self.parts = parts

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._load)
        if not get_rank():
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _stateful(self, engine: Any) -> dict[str, Any]:
        scaler = {"scaler": engine.scaler} if engine.scaler else {}
        return self.parts | outcome(engine).stateful | {"trainer": engine} | scaler

    def _load(self, engine: Engine) -> None:
        saved = not get_rank() and self.path.is_file()
        if state := gather(torch.load(self.path, map_location="cpu", weights_only=True) if saved else None)[0]:
            try:
                for name, part in self._stateful(engine).items():
                    if name in state:
                        part.load_state_dict(state[name])
            except RuntimeError as error:
                raise UserError(f"{self.path} is of another network; resume with the bundle that began it") from error
            logger.info("Resuming after epoch %d of %d", engine.state.epoch, engine.state.max_epochs)

    def _save(self, engine: Engine) -> None:
        with atomic(self.path) as partial:
            torch.save({name: part.state_dict() for name, part in self._stateful(engine).items()}, partial)
