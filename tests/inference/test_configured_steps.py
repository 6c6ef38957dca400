"""The locator, each transform and the measurements are those that ``inference.yaml`` names."""

import shutil
from dataclasses import replace

import pytest
import torch
from monai.transforms import MapTransform

from monai_siamgap import Bundle, Grader, UserError, predict
from monai_siamgap.anatomy import LocateKneed
from monai_siamgap.records.rows import KNEE_COLUMNS
from monai_siamgap.transforms import StandardizeCrop, StandardizeCropd
from monai_siamgap.transforms.patches import CutPatchPair
from tests.inference.support import edited_bundle, without_measurements
from tests.support import read_rows

CALLS = []


class Noted(MapTransform):
    def __init__(self, name):
        super().__init__("image")
        self.name = name

    def __call__(self, data):
        CALLS.append(self.name)
        return data


class RightKnees(LocateKneed):
    def find(self, file, locate=True):
        CALLS.append("find")
        result = super().find(file, locate)
        return replace(result, findings=[replace(knee, side="R") for knee in result.findings])

    def __call__(self, data):
        CALLS.append("locate")
        return super().__call__(data)


class NotedCrop(StandardizeCropd):
    def __call__(self, data):
        CALLS.append("standardize")
        return super().__call__(data)


class UpsideDown(MapTransform):
    def __call__(self, data):
        return data | {"image": StandardizeCrop()(data["image"]).flip(1)}


def steps(config):
    return config["preprocessing"]["transforms"]


def setting(index, **values):
    return lambda config: steps(config)[index].update(values)


def test_a_locator_that_is_nowhere_is_refused(crops, tmp_path):
    bundle = edited_bundle(tmp_path / "bundle", setting(0, bundle="/nowhere"))
    with pytest.raises(UserError, match="/nowhere is not a monai-siamgap bundle"):
        predict(crops[0], tmp_path / "out", bundle)
    assert not (tmp_path / "out").exists()


def test_another_bundles_locator_runs_and_is_part_of_the_version(grader, crops, tmp_path):
    other = edited_bundle(tmp_path / "other")
    bundle = edited_bundle(tmp_path / "bundle", setting(0, bundle=str(other)))
    before = Bundle(bundle).version
    weights = torch.load(path := other / "models/knee_locator.pt")
    weights["examiner.centre"] += 1000  # every knee now lies far from the training knees
    torch.save(weights, path)
    changed = Grader(bundle, "cpu")
    assert [it(crops[0])[0].reason_code for it in (grader, changed)] == [None, "no_knee"]
    assert changed.pipeline.version not in (before, grader.pipeline.version)


def test_every_step_runs_once_and_in_order(grader, crops, tmp_path):
    def edit(config):
        locate, standardize, cut = steps(config)
        locate["_target_"], standardize["_target_"] = f"{__name__}.RightKnees", f"{__name__}.NotedCrop"
        first, second, third, last = ({"_target_": f"{__name__}.Noted", "name": name} for name in "abcd")
        steps(config)[:] = locate, first, standardize, second, cut, third
        config["postprocessing"]["transforms"].append(last)

    edited = Grader(edited_bundle(tmp_path, edit), "cpu")
    CALLS.clear()
    (knee,), (plain,) = edited(crops[0]), grader(crops[0])
    assert CALLS == ["find", "locate", "a", "standardize", "b", "c", "d"]
    assert plain.side == "L" and knee.record == replace(plain.record, side="R")
    assert edited.pipeline.version != grader.pipeline.version


def on_the_crop(knee):
    return {name: it for name, it in knee.measurements.items() if name != "severity"}


def test_a_replaced_standard_crop_is_what_the_network_gets(grader, crops, tmp_path):
    edited = Grader(edited_bundle(tmp_path, setting(1, _target_=f"{__name__}.UpsideDown")), "cpu")
    (knee,), (plain,) = edited(crops[0]), grader(crops[0])
    with torch.no_grad():
        (expected,) = Bundle().network()(CutPatchPair()(plain.crop.flip(1))[None]).softmax(1).tolist()
    assert list(knee.probabilities.values()) == pytest.approx(expected, abs=1e-3)
    assert knee.probabilities != pytest.approx(plain.probabilities, abs=0.01)
    assert on_the_crop(knee) == on_the_crop(plain)


def test_a_step_that_mirrors_the_knee_does_not_swap_its_widths(grader, crops, tmp_path):
    mirror = {"_target_": "Flipd", "keys": "image", "spatial_axis": 1}
    edited = Grader(edited_bundle(tmp_path, lambda config: steps(config).insert(1, mirror)), "cpu")
    (knee,), (plain,) = edited(crops[6]), grader(crops[6])
    assert plain.measurements["joint_space"].values and on_the_crop(knee) == on_the_crop(plain)


def test_the_crop_is_standardized_once(grader, crops, monkeypatch):
    calls, with_place = [], StandardizeCrop.with_place
    monkeypatch.setattr(StandardizeCrop, "with_place", lambda *it: calls.append(it) or with_place(*it))
    grader(crops[0])
    assert len(calls) == 1


@pytest.mark.parametrize("order", [(1, 2), (1, 0, 2), (0, 0, 1, 2)])
def test_a_locator_that_could_not_run_in_its_place_is_refused(order, tmp_path):
    def edit(config):
        steps(config)[:] = [steps(config)[index] for index in order]

    with pytest.raises(UserError, match="must start with its only LocateKneed"):
        Grader(edited_bundle(tmp_path, edit))


def test_without_measurements_there_are_no_widths_and_the_model_is_the_same(grader, crops, tmp_path):
    bundle = edited_bundle(tmp_path / "bundle", without_measurements)
    (bundle / "models/joint_space.pt").unlink()
    bare = Grader(bundle, "cpu")
    (knee,), (plain,) = bare(crops[0]), grader(crops[0])
    assert plain.measurements and knee.record == replace(plain.record, measurements={})
    assert list(read_rows(predict(crops[0], tmp_path / "out", bare).table)[0]) == [*KNEE_COLUMNS, "side_conflict"]
    assert bare.pipeline.model == grader.pipeline.model


def test_neither_the_bundles_place_nor_a_module_path_changes_a_version(grader, tmp_path):
    def edit(config):
        steps(config)[0]["_target_"] = "monai_siamgap.anatomy.finder.LocateKneed"
        steps(config)[1]["_target_"] = "monai_siamgap.transforms.crop.StandardizeCropd"
        config["network_def"]["_target_"] = "monai_siamgap.SiameseGAPNet"
        config["measurements"][0]["_target_"] = "monai_siamgap.measurements.joint_space.JointSpaceWidth"

    moved = Bundle(shutil.move(edited_bundle(tmp_path / "here", edit), tmp_path / "there")).pipeline()
    assert (moved.version, moved.measurements.infos) == (grader.pipeline.version, grader.pipeline.measurements.infos)
