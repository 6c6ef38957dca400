"""Several processes under ``torchrun``. Without it, each function does what a lone process needs."""

import logging
import os
from typing import Any, TypeVar

import ignite.distributed as idist
import torch
import torch.distributed as dist
from ignite.engine import Events
from torch.nn.parallel import DistributedDataParallel

from monai_siamgap.errors import UserError

Shared = TypeVar("Shared")


def gather(value: Shared) -> list[Shared]:
    """Every rank's value, by rank."""
    values = [value] * idist.get_world_size()
    if dist.is_initialized():
        dist.all_gather_object(values, value)
    return values


def local_device() -> str:
    """This process's GPU, or the CPU."""
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"


def join(device: str) -> None:
    """Join the other processes: over NCCL on CUDA, else over gloo."""
    if "RANK" not in os.environ:
        raise UserError("start multi_gpu_train.yaml with torchrun")
    idist.initialize("nccl" if torch.device(device).type == "cuda" else "gloo")
    if torch.device(device).type == "cuda":
        torch.cuda.set_device(device)
    if idist.get_rank():
        logging.getLogger("monai_siamgap").setLevel(logging.ERROR)


class DataParallel:
    """Makes a trainer's steps go through ``DistributedDataParallel``, while its handlers keep the plain network."""

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, self._wrap)
        engine.add_event_handler(Events.ITERATION_COMPLETED(every=engine.state.epoch_length), self._share_buffers)

    def _wrap(self, engine: Any) -> None:
        parallel, infer = DistributedDataParallel(engine.network), engine.inferer
        engine.inferer = lambda inputs, _: infer(inputs, parallel)

    def _share_buffers(self, engine: Any) -> None:
        """Batch norm's running statistics diverge in an epoch's last step; all ranks must validate one network."""
        for buffer in engine.network.buffers():
            dist.broadcast(buffer, 0)
