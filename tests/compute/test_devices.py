"""What must hold on every device. CUDA is among them where there is one."""

import pytest
import torch
from ignite.engine import Events
from monai.bundle import ConfigWorkflow
from monai.engines import IterationEvents
from torch.overrides import TorchFunctionMode

from monai_siamgap import Bundle, Grader
from monai_siamgap.transforms import CutPatchPair
from tests.support import CONFIGS, QUICK, probabilities, rows_by

DEVICES = ["cpu", "cuda"][: 1 + torch.cuda.is_available()]


class HostReads(TorchFunctionMode):
    """Notes the calls that bring a tensor's value to Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.found = 0, []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.calls += 1
        if func.__name__ in (
            "item",
            "tolist",
            "numpy",
            "cpu",
            "nonzero",
            "__bool__",
            "__float__",
            "__int__",
            "__index__",
        ):
            self.found.append(func.__name__)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("overlay", ["paper.yaml", "distill.yaml"])
@pytest.mark.slow
def test_a_step_stays_on_its_device_and_waits_for_nothing(device, overlay, run, phantoms, tmp_path):
    files = [str(CONFIGS / name) for name in ("train.yaml", overlay)]
    settings = QUICK | {"device": device, "batch_size": 2} | ({"teachers": str(run)} if "distill" in overlay else {})
    workflow = ConfigWorkflow(files, logging_file=False, dataset_dir=phantoms, output_dir=tmp_path, **settings)
    workflow.initialize()
    trainer, devices = workflow.trainer, set()
    trainer.add_event_handler(Events.GET_BATCH_COMPLETED, lambda: devices.add(trainer.state.batch["image"].device.type))
    if device == "cuda":  # the third step raises if it waits; the first ones set things up
        trainer.add_event_handler(
            Events.GET_BATCH_STARTED, lambda: torch.cuda.set_sync_debug_mode(2 * (trainer.state.iteration == 2))
        )
        trainer.add_event_handler(IterationEvents.MODEL_COMPLETED, lambda: torch.cuda.set_sync_debug_mode(0))
    reads = HostReads()  # on any device, these are what would wait on a GPU
    trainer.add_event_handler(
        Events.GET_BATCH_STARTED(lambda *_: trainer.state.iteration == 2), lambda: reads.__enter__()
    )
    trainer.add_event_handler(
        IterationEvents.BACKWARD_COMPLETED, lambda: trainer.state.iteration == 3 and reads.__exit__(None, None, None)
    )
    workflow.run()
    assert reads.calls > 100 and not reads.found
    assert devices == {device}
    assert all(value.is_cpu for value in torch.load(Bundle(tmp_path).weights).values())


@pytest.mark.parametrize("device", DEVICES)
def test_a_device_grades_as_the_plain_network_does(device, crops):
    grader = Grader(device=device)
    findings = [result.findings[0] for result in grader.read(crops, explain=True)]
    with torch.no_grad():
        plain = Bundle().network()(CutPatchPair()(torch.stack([finding.crop for finding in findings]))).softmax(1)
    assert probabilities(rows_by(grader, *crops)) == pytest.approx(plain.numpy(), abs=1e-3)
    assert all(finding.heat.is_cpu and finding.heat.max() > 0.99 for finding in findings)
