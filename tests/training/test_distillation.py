import pytest
import torch
import torch.nn.functional as F
from monai.bundle import ConfigWorkflow

from monai_siamgap import Bundle, UserError
from monai_siamgap.transforms import CutPatchPair
from tests.support import CONFIGS, QUICK, train


def test_the_targets_mix_the_grades_with_every_teacher(run, two_grade_run, phantoms, tmp_path):
    files = [str(CONFIGS / name) for name in ("train.yaml", "distill.yaml")]
    settings = QUICK | {"teachers": f"{run},{two_grade_run}", "teacher_weight": 0.5, "grades": "0,2"}
    workflow = ConfigWorkflow(files, logging_file=False, dataset_dir=phantoms, output_dir=tmp_path, **settings)
    workflow.initialize()
    loss, knees = workflow.trainer.loss_function, workflow.train_dataset
    pairs = CutPatchPair()(knees.crops)
    taught = Bundle(run).network()(pairs)[:, [0, 2]].softmax(1) + Bundle(two_grade_run).network()(pairs).softmax(1)
    probabilities, components = loss.targets
    torch.testing.assert_close(probabilities, taught / 4 + F.one_hot(knees.labels) / 2, atol=1e-4, rtol=0)
    assert components.shape == (len(knees), 2, 64)
    assert components.std() == pytest.approx(1)

    untrained = loss.projection.weight.clone()
    workflow.run()
    assert Bundle(tmp_path).network().trunk == "paper"
    assert not torch.equal(torch.load(tmp_path / "checkpoint.pt")["loss"]["projection.weight"], untrained)


def test_a_teacher_must_know_the_students_grades(two_grade_run, phantoms, tmp_path):
    with pytest.raises(UserError, match="knows grades"):
        train(phantoms, tmp_path, "distill.yaml", teachers=str(two_grade_run))
