import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import torch
from PIL import Image

from monai_siamgap import Bundle, Grader, UserError, predict
from monai_siamgap.calibration.site_bundle import write_site_bundle
from monai_siamgap.cli import main
from monai_siamgap.learning.learning import learn
from monai_siamgap.study.summarizing import summarize
from scripts.measure_learning import narrowing, on_other_patients
from tests.support import dicom, grey, read_rows, rows_by, save, train

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(data, grader, tmp_path_factory):
    """Results of 80 knees, a table of their findings, and a bundle that has learnt one."""
    folder, levels = tmp_path_factory.mktemp("site"), dict(list(narrowing(data).items())[:80])
    random, lines = np.random.default_rng(0), ["ID;SIDE;jsn_medial;jsn_lateral;OA;luck"]
    for crop, (medial, lateral) in levels.items():
        cells = (
            crop.stem[:-1],
            crop.stem[-1],
            medial,
            lateral,
            ["no", "yes"][crop.parent.name > "1"],
            random.integers(3) if len(lines) > 2 else 4,
        )
        lines.append(";".join(map(str, cells)))
    (folder / "labels.csv").write_text("\n".join(lines))
    predict(list(levels), folder / "results", grader, report=False)
    arguments = [folder / "results", "--labels", folder / "labels.csv", "--finding", "jsn", "--output", folder / "jsn"]
    assert main(["learn", *map(str, arguments)]) == 0
    return folder


def test_narrowing_is_learnt_from_200_knees_and_stands_a_mirror(data, tmp_path):
    found = {name: it["value"] for name, it in on_other_patients(data, tmp_path)}
    assert min(found["narrowing_medial"], found["narrowing_medial, mirrored"]) >= 0.85
    assert min(found["narrowing_lateral"], found["narrowing_lateral, mirrored"]) >= 0.75


def test_findings_are_added_in_turn_and_reach_every_output(site, grader, crops, tmp_path, caplog):
    caplog.set_level("INFO", "monai_siamgap")
    metrics = learn(site / "results", site / "labels.csv", "oa", both := tmp_path / "both", site / "jsn")
    assert list(metrics) == ["oa"]
    assert f"{metrics['oa']['quadratic_kappa']['value']:.2f} (" in caplog.text
    assert [f"| {it} | 80 |" in Bundle(both).card for it in ("jsn_medial", "jsn_lateral", "oa")] == [True] * 3
    for year, crop in ((2020, crops[0]), (2022, crops[-1])):
        save(dicom(grey(crop), StudyDate=f"{year}0101", ImageLaterality=crop.stem[-1]), tmp_path / f"films/{year}")
    predict(tmp_path / "films", tmp_path / "out", both, dicom=True)
    rows, plain = read_rows(tmp_path / "out/predictions.csv"), rows_by(grader, *sorted(tmp_path.glob("films/*")))
    assert [row["oa"] for row in rows] == ["0", "1"]
    assert rows[0]["jsn_medial"] < "2" <= rows[1]["jsn_medial"]
    assert [float(row["p_oa"]) for row in rows] == pytest.approx([row["p_oa"] for row in plain], abs=1e-4)
    assert Bundle(both).version == grader.bundle.version
    assert "0 is no, 1 is yes" in (tmp_path / "out/report.html").read_text()
    report = pydicom.dcmread(next(tmp_path.glob("out/dicom/*-sr.dcm")))
    assert {"JSN_MEDIAL", "JSN_LATERAL", "OA"} <= {it.value for it in report.iterall() if it.keyword == "CodeValue"}
    summarize(tmp_path / "out", tmp_path / "study")
    assert {"jsn_medial", "jsn_medial_change", "oa", "oa_version"} <= read_rows(tmp_path / "study/knees.csv")[0].keys()


def test_a_mirror_keeps_the_compartments_and_without_a_fibula_they_are_empty(site, crops, tmp_path):
    grader = Grader(site / "jsn")
    Image.fromarray(grey(crops[-1])[:, ::-1]).save(tmp_path / "mirrored.png")
    result, mirrored = grader.read([crops[-1], tmp_path / "mirrored.png"])
    found = result.findings[0].measurements["jsn"].values
    assert found["jsn_medial"] > found["jsn_lateral"]
    assert mirrored.findings[0].measurements["jsn"].values == found
    unclear = grader.pipeline.measurements(replace(result.findings[0], fibula=""), result.film).measurements["jsn"]
    assert (unclear.values, "fibula" in unclear.remark) == ({}, True)


def test_what_cannot_be_learnt_is_refused_and_a_rare_level_is_named(site, tmp_path, caplog):
    for name, words in (("luck", "cannot be learnt clearly better than chance"), ("../x", "a finding's name")):
        with pytest.raises(UserError, match=words):
            learn(site / "results", site / "labels.csv", name, tmp_path / "bundle")
    with pytest.raises(UserError, match="'severity' is taken"):
        learn(site / "results", site / "labels.csv", "severity", tmp_path / "bundle", columns=["finding=OA"])
    assert list(tmp_path.iterdir()) == []
    found = learn(
        site / "results", site / "labels.csv", "jsn", tmp_path / "bundle", site / "jsn", columns=["lateral=luck"]
    )
    assert (list(found), Bundle(tmp_path / "bundle").card.count("## The finding")) == (["jsn_medial"], 1)
    assert "jsn_lateral cannot be learnt" in caplog.text
    assert "Levels of luck that have under 10 knees, too few to learn or check them well: 4 (2)." in caplog.text


def test_swapped_compartments_and_a_code_for_a_missing_value_are_refused(site, tmp_path):
    swapped = ["medial=jsn_lateral", "lateral=jsn_medial"]
    with pytest.raises(UserError, match="swapped"):
        learn(site / "results", site / "labels.csv", "jsn", tmp_path / "bundle", columns=swapped)
    (tmp_path / "coded.csv").write_text((site / "labels.csv").read_text().replace(";4\n", ";9\n"))
    with pytest.raises(UserError, match="row 2: 9 lies far above"):
        learn(site / "results", tmp_path / "coded.csv", "luck", tmp_path / "bundle")


def test_copies_under_other_patients_do_not_make_noise_look_learnt(data, grader, tmp_path):
    random, lines = np.random.default_rng(0), ["file,patient,luck"]
    for crop in list(narrowing(data))[:30]:
        level = random.integers(2)
        for quality in (85, 90, 95):
            Image.fromarray(grey(crop)).save(tmp_path / f"k{len(lines)}.jpg", quality=quality)
            lines.append(f"k{len(lines)}.jpg,{len(lines)},{level}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    predict(sorted(tmp_path.glob("*.jpg")), tmp_path / "results", grader, report=False)
    with pytest.raises(UserError, match="better than chance"):
        learn(tmp_path / "results", tmp_path / "labels.csv", "luck", tmp_path / "bundle")


def test_a_calibration_keeps_a_finding_and_other_weights_do_not(site, crops, tmp_path):
    record = {"applied": True, "from_model": "", "knees": 1, "groups": 1, "sample": "random", "before": {}, "after": {}}
    calibrated = write_site_bundle(Bundle(site / "jsn"), np.array([[1.0] * 4, [1, 0, 0, 0]]), record, tmp_path / "site")
    before, after = (rows_by(Grader(it), crops[-1])[0] for it in (site / "jsn", calibrated))
    assert (after["jsn_medial"], after["p_oa"] != before["p_oa"]) == (before["jsn_medial"], True)
    assert "## The finding `jsn`" in calibrated.card
    changed = Bundle(shutil.copytree(site / "jsn", tmp_path / "changed"))
    state = torch.load(changed.weights)
    torch.save(
        state | {(name := next(it for it in state if it.startswith("stages"))): state[name] * 2}, changed.weights
    )
    with pytest.raises(UserError, match="the finding jsn was learnt with other weights"):
        Grader(changed)


def test_a_fine_tuning_drops_the_findings_and_says_so(site, phantoms, tmp_path, caplog):
    tuned = Bundle(train(phantoms, tmp_path, bundle=site / "jsn", finetune="true", grades="0,3", epochs=1))
    assert [it.name for it in tuned.pipeline().measurements.infos] == [
        it.name for it in Bundle().pipeline().measurements.infos
    ]
    assert list(tuned.root.glob("models/finding*")) == []
    assert all("lacks the findings that were learnt from them: jsn" in it for it in (caplog.text, tuned.card))
