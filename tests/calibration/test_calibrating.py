import json

import monai.bundle
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from monai_siamgap import Bundle, Grader, UserError, predict
from monai_siamgap.calibration.calibrating import calibrate
from monai_siamgap.calibration.duplicates import related_groups
from monai_siamgap.calibration.site_map import Trial, apply_map, compose, fit_map
from monai_siamgap.networks.grading import Calibration
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import JOURNAL
from monai_siamgap.study.summarizing import summarize
from tests.study.made_up import MadeUp, knee, site
from tests.support import probabilities, rows_by


def read_site(folder, shift, bundle=None, count=100):
    made = MadeUp(folder, bundle)
    for number, (p, grade) in enumerate(zip(*site(count, shift), strict=True)):
        made.add(f"{9000000 + number}R.png", knee("R", p))
        made.read(f"{9000000 + number}R.png", grade, reader="Annabel")
    return made.results


@given(st.integers(0, 999), st.integers(2, 5))
def test_maps_give_probabilities_and_two_in_a_row_are_one(seed, classes):
    random, identity = np.random.default_rng(seed), np.array([[1.0], [0.0]]).repeat(classes - 1, 1)
    p = random.dirichlet([2] * classes, 8)
    first, second = identity + random.normal(0, 0.15, (2, *identity.shape))
    assert apply_map(identity, p) == pytest.approx(p)
    assert apply_map(first, p).sum(1) == pytest.approx(1)
    assert apply_map(compose(first, second), p) == pytest.approx(apply_map(second, apply_map(first, p)), abs=1e-6)
    assert np.isfinite(apply_map(first, np.eye(classes))).all()


def test_the_fit_finds_the_readers_threshold():
    assert fit_map(*site(3000, 2)) == pytest.approx(np.array([[1, 1, 1, 1], [-2, 0, 0, 0]]), abs=0.3)


@pytest.mark.parametrize(("shift", "has_gain"), [(0, False), (3, True)])
def test_only_a_real_gain_counts(shift, has_gain):
    assert [Trial.of(*site(100, shift, seed), np.arange(100)).has_gain for seed in range(3)] == [has_gain] * 3


def test_a_map_travels_with_the_weights_into_exports():
    plain, mapped, logits = Calibration(5).eval(), Calibration(5).eval(), torch.randn(3, 5)
    mapped.load_state_dict(plain.state_dict() | {"site": torch.tensor([[0.7, 1, 1, 1], [-1, 0.2, 0, 0]])})
    expected = apply_map(mapped.site.double().numpy(), logits.softmax(1).numpy())
    for export in (torch.jit.script(mapped), torch.export.export(mapped, (logits,)).module()):
        assert export(logits).softmax(1).numpy() == pytest.approx(expected, abs=1e-5)
    mapped.load_state_dict({"temperature": plain.temperature, "log_prior": plain.log_prior})
    assert torch.allclose(torch.jit.script(mapped)(logits), logits)


@pytest.mark.slow
def test_a_calibrated_bundle_grades_through_its_map_and_can_be_calibrated_again(tmp_path, grader, crops):
    expected, source = probabilities(rows_by(grader, *crops[::3])), None
    for name, shift in (("first", 3), ("second", -2)):
        record = calibrate(read_site(tmp_path / f"{name} site", shift, source), tmp_path / name, bundle=source)
        assert record["after"]["quadratic_kappa"]["value"] > record["before"]["quadratic_kappa"]["value"]
        source, expected = tmp_path / name, apply_map(fit_map(*site(100, shift)), expected)
        assert probabilities(rows_by(Grader(source, "cpu"), *crops[::3])) == pytest.approx(expected, abs=2e-3)
    assert Grader(source, "cpu")(crops[-1], explain=True)[0].heat.max() == pytest.approx(1)
    bundle = Bundle(source)
    loaded = monai.bundle.load(source.name, bundle_dir=tmp_path, workflow_type="infer", device="cpu")
    assert torch.equal(loaded.calibration.site, bundle.network().calibration.site)
    told = json.dumps(bundle.metadata) + (source / "docs/README.md").read_text()
    assert bundle.metadata["eval_metrics"]["quadratic_kappa"] == record["after"]["quadratic_kappa"]["value"]
    assert f"This is model {Bundle(tmp_path / 'first').version} with a map" in told
    assert not any(word in told for word in ("9000001", "Annabel", str(tmp_path)))
    (network := bundle.network()).reset_classifier(list(range(5)), 0.1)
    assert network.calibration.site.tolist() == [[1] * 4, [0] * 4]
    with pytest.raises(UserError, match="give that model's bundle with --bundle"):
        calibrate(tmp_path / "second site/results", tmp_path / "third")


@pytest.mark.slow
def test_without_a_gain_the_bundle_is_the_same_model(tmp_path, caplog):
    caplog.set_level("INFO")
    assert not calibrate(read_site(tmp_path, 0), tmp_path / "bundle")["applied"]
    assert "Nothing was gained" in caplog.text
    assert Bundle(tmp_path / "bundle").version == Bundle().version
    with pytest.raises(UserError, match="only 9 knees"):
        calibrate(read_site(tmp_path / "few", 3, count=9), tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_a_patients_knees_and_altered_copies_stay_together(tmp_path, real_crops):
    """Averaged knees will not do, since they all look like copies of one."""
    (made := MadeUp(tmp_path)).films.mkdir()
    a, b, c, d = (Image.open(it).convert("L") for it in real_crops[:8:2])
    copy = ImageOps.mirror(a).point(lambda it: it**1.3 / 6).crop((4, 4, 299, 299))
    for name, picture in {"a.png": a, "copy.jpg": copy, "p_left.png": b, "p_right.png": c, "d.png": d}.items():
        picture.resize((99, 99)).save(made.films / name)
        made.add(name, knee("R", 0))
    groups, unseen = related_groups(made.study().knees, ResultsFolder(made.results))
    assert (groups.tolist(), unseen) == ([0, 0, 1, 1, 2], 0)


@pytest.mark.slow
def test_the_summary_of_a_calibrated_model_says_so_also_after_resuming(tmp_path, crops):
    calibrate(read := read_site(tmp_path, 3), tmp_path / "bundle")
    assert not summarize(read, tmp_path / "plain")["is_calibrated"]
    grader, journal = Grader(tmp_path / "bundle", "cpu", locate=False), tmp_path / "again" / JOURNAL
    predict(crops[0], journal.parent, grader, report=False)
    written = journal.read_text()
    journal.write_text(written.replace(',"is_calibrated":true', ""))
    assert journal.read_text() != written
    predict(crops[0], journal.parent, grader, report=False)
    assert any("in-sample" in it for it in summarize(journal.parent, tmp_path / "out")["cautions"])
    assert "had been calibrated" in (tmp_path / "out/summary.html").read_text()


@pytest.mark.parametrize(("random_labels", "told"), [(False, "add --random-labels"), (True, "no random sample")])
def test_a_surgical_list_calibrates_nothing(tmp_path, random_labels, told):
    made, rows = MadeUp(tmp_path), "file,KL\n"
    for number, (p, grade) in enumerate(zip(*site(150, 0), strict=True)):
        made.add(f"{number}.png", knee("R", p))
        rows += f"{number}.png,{grade}\n" * (grade >= 3).item()
    with pytest.raises(UserError, match=told):
        calibrate(made.results, tmp_path / "bundle", made.labels(rows), random_labels=random_labels)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("count", "random_labels"), [(60, False), (80, True)])
def test_a_whole_or_random_table_calibrates_to_both_of_two_readers(tmp_path, count, random_labels):
    made, (scores, strict), lenient = MadeUp(tmp_path), site(count, 4), site(count, 2)[1]
    for number, p in enumerate(scores):
        made.add(f"{number}.png", knee("R", p))
    rows = "".join(f"{it}.png,{strict[it]},Ann\n{it}.png,{lenient[it]},Bo\n" for it in range(60))
    record = calibrate(
        made.results, tmp_path / "bundle", made.labels("file,KL,reader\n" + rows), None, None, (), random_labels
    )
    assert (record["applied"], record["sample"], record["knees"], record["after"]["knees"]) == (True, "random", 60, 60)
    assert record["readers_oa"] == pytest.approx(np.mean([strict[:60] >= 2, lenient[:60] >= 2]), abs=1e-4)
