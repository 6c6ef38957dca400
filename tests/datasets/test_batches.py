import pytest
import torch

from monai_siamgap.datasets import CropDataset, ShuffledBatches
from monai_siamgap.transforms import RandPatchPairs

LABELS = [0] * 9 + [1] * 2 + [2] * 4


def numbered(reads, cache_dir=None, labels=LABELS):
    """Knees whose pixels are their own number."""

    def read(record):
        reads.append(record["image"])
        return {"image": torch.full((1, 299, 299), record["image"], dtype=torch.uint8)}

    return CropDataset([{"image": n, "label": label} for n, label in enumerate(labels)], read, cache_dir)


def epoch(batches, number):
    batches.set_epoch(number)
    batches.inputs = lambda crops: crops[:, 0, 0, 0]
    drawn = list(batches)
    assert len(drawn) == len(batches)
    return (torch.cat([batch[key] for batch in drawn]).tolist() for key in ("image", "label"))


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_balanced_epoch_is_the_oversampled_set_and_reads_no_file_again(tmp_path, on_disk):
    reads = []
    batches = ShuffledBatches(numbered(reads, tmp_path if on_disk else None), 4, "cpu", RandPatchPairs(), True, seed=0)
    knees, labels = epoch(batches, 1)
    assert sorted(labels) == [0] * 9 + [1] * 9 + [2] * 9
    assert set(knees) == set(range(15))
    assert labels == [LABELS[knee] for knee in knees]
    assert next(epoch(batches, 2)) != knees == next(epoch(batches, 1))
    assert reads == list(range(15))
    torch.testing.assert_close(batches.log_prior(3).softmax(0), torch.tensor([9, 2, 4]) / 15)


def test_an_unbalanced_epoch_has_each_knee_once():
    batches = ShuffledBatches(numbered([]), 4, "cpu", RandPatchPairs(), balanced=False, seed=0)
    assert sorted(next(epoch(batches, 1))) == list(range(15))
    assert not batches.log_prior(3).any()


def test_a_class_without_knees_is_not_drawn_and_keeps_its_odds():
    batches = ShuffledBatches(numbered([], labels=[0, 0, 0, 2]), 4, "cpu", RandPatchPairs(), balanced=True, seed=0)
    assert sorted(list(epoch(batches, 1))[1]) == [0, 0, 0, 2, 2, 2]
    torch.testing.assert_close(batches.log_prior(4).exp(), torch.tensor([1.5, 1, 0.5, 1]))
