import json
import os
import shutil

import itk
import numpy as np
import pytest
import requests
import torch
from PIL import Image

from monai_siamgap import Bundle, Grader
from monai_siamgap.measurements.joint_space import REMARKS, JointSpaceWidth
from monai_siamgap.outputs.drawing import film_mask
from tests.support import Manual, dicom, grey, needs, probabilities, read_rows, rows_by, save

pytestmark = pytest.mark.slow
JSW_COLUMNS = [column.name for column in JointSpaceWidth.info.shown_columns]


@pytest.fixture
def manual(tmp_path):
    python = needs(os.environ.get("SIAMGAP_LABEL_PYTHON"), "SIAMGAP_LABEL_PYTHON, a Python with MONAI Label")
    (tmp_path / "films").mkdir()
    return Manual("label.md", tmp_path, python, port=8000)


def upload(url, model, path):
    return requests.post(f"{url}/infer/{model}?output=json", files={"file": (path.name, path.read_bytes())})


def test_the_stock_app_grades_and_refuses_as_predict_does(manual, study, whole_film, tmp_path):
    Image.open(whole_film).save(png := tmp_path / "knee.png")
    with manual.serving("--app stock") as url:
        assert requests.get(f"{url}/info").json()["models"]["knee_classification"]["type"] == "classification"
        for answer in (
            json.loads(manual.run("infer/knee_classification")),
            upload(url, "knee_classification", png).json(),
        ):
            scores = [[grade["score"] for grade in answer["prediction"]]]
            assert scores == pytest.approx(probabilities(study.expected["one"]), abs=0.001)
        for name in ("two", "shaft", "ct"):
            assert upload(url, "knee_classification", study.paths[name]).status_code == 500
        torch.save({"other": torch.zeros(1)}, tmp_path / "stock/model/knee_classification/models/model.pt")
        assert upload(url, "knee_classification", png).status_code == 500


def test_our_app_grades_explains_takes_labels_and_fine_tunes(manual, study, grader, data, tmp_path):
    shutil.copy(study.paths["one"], tmp_path / "films/knee.dcm")
    shutil.copy(study.paths["shaft"], tmp_path / "films")
    for grade in (0, 2):
        for index, crop in enumerate(sorted(data.glob(f"oai-crops/val/{grade}/*"))[:6]):
            save(dicom(grey(crop), PatientID=f"P{index}"), tmp_path / f"films/kl{grade}-{index}.dcm")
    shipped = Bundle().weights.read_bytes()

    with manual.serving("--app app") as url:
        (knee,) = json.loads(manual.run("map.nrrd"))["knees"]
        heat = itk.array_from_image(itk.imread(str(tmp_path / "map.nrrd")))
        assert heat.shape == study.films["one"].pixel_array.shape
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        assert knee["x0"] <= column < knee["x1"] and knee["y0"] <= row < knee["y1"]
        for name, expected in study.expected.items():
            knees = upload(url, "siamgap", study.paths[name]).json()["knees"]
            assert [(it["side"], it["reason"]) for it in knees] == [(it["side"], it["reason"]) for it in expected]
            if not expected[0]["reason"]:
                assert probabilities(knees) == pytest.approx(probabilities(expected), abs=0.001)

        leads = {path.stem: grader(path)[0].lead for path in tmp_path.glob("films/k*.dcm")}
        assert json.loads(manual.run("activelearning"))["id"] == min(leads, key=leads.get)

        def label(image, content):
            return requests.put(
                f"{url}/datastore/label?image={image}", files={"label": ("it.json", json.dumps(content))}
            )

        manual.run("label.json")
        assert not label("knee", {"grades": [2, 2]}).ok
        assert not label("shaft", {"grades": [2]}).ok
        assert json.loads((tmp_path / "films/labels/final/knee.json").read_text()) == {"grades": [2]}
        assert all(label(name, {"grades": [int(name[2])]}).ok for name in leads if name != "knee")
        assert json.loads(manual.run("activelearning")) == {}

        manual.run("train/siamgap")
        (split,) = (read_rows(path) for path in tmp_path.glob("app/runs/*/training/split.csv"))
        assert len(split) == 13
        assert len({(row["patient"], row["split"]) for row in split}) == 7
        (tuned,) = upload(url, "siamgap_finetuned", study.paths["one"]).json()["knees"]
        assert tuned["p_kl0"] + tuned["p_kl2"] == pytest.approx(1, abs=1e-4)
        for model in ("siamgap", "siamgap_joint_space"):
            answer = upload(url, model, study.paths["one"]).json()
            assert answer["model"] == Bundle().version
            assert answer["knees"][0]["jsw_medial_mm"] == tuned["jsw_medial_mm"]
    assert Bundle().weights.read_bytes() == shipped


def test_our_app_segments_the_joint_space_on_the_stored_grid(manual, study, grader, whole_film, tmp_path):
    def label_map():
        answer = json.loads(manual.run("joint.nrrd"))
        return answer, itk.imread(str(tmp_path / "joint.nrrd"))

    pixels = grey(whole_film)
    save(dicom(pixels, PixelSpacing=[0.33, 0.3]), tmp_path / "knee.dcm")
    (result,) = grader.read(tmp_path / "knee.dcm")
    (row,), expected = result.rows(), film_mask(result, "joint_space")
    with manual.serving("--app app") as url:
        task = requests.get(f"{url}/info").json()["models"]["siamgap_joint_space"]
        assert (task["type"], task["labels"]) == ("segmentation", {"joint_space": 1})
        answer, image = label_map()
        assert expected.any() and (itk.array_from_image(image) != expected).sum() < 0.01 * expected.sum()
        assert [answer["knees"][0][it] for it in JSW_COLUMNS] == pytest.approx(
            [row[it] for it in JSW_COLUMNS], abs=0.02
        )
        assert (answer["spacing_source"], answer["knees"][0]["jsw_remark"]) == ("PixelSpacing", REMARKS["PixelSpacing"])
        assert answer["knees"][0]["severity"] == pytest.approx(row["severity"], abs=0.01)
        assert answer["knees"][0].keys() - {"rim_remark"} == row.keys() - {"file"} | {"jsw_remark"}

        save(dicom(np.rot90(pixels), PixelSpacing=[0.3, 0.33], PatientOrientation=["F", "R"]), tmp_path / "knee.dcm")
        _, turned = label_map()
        assert np.array_equal(itk.array_from_image(turned), np.rot90(itk.array_from_image(image)))
        assert tuple(turned.GetSpacing()) == pytest.approx((0.33, 0.3))
        (refused,) = upload(url, "siamgap_joint_space", study.paths["shaft"]).json()["knees"]
        assert (refused["status"], refused["jsw_medial_pct"]) == ("refused", None)


def test_the_stock_app_follows_a_retrained_bundles_transform(manual, gamma_run, study):
    copy = "siamgap bundle stock/model/knee_classification"
    manual.blocks = [block.replace(copy, f"{copy} --bundle {gamma_run}") for block in manual.blocks]
    with manual.serving("--app stock"):
        scores = [[grade["score"] for grade in json.loads(manual.run("infer/knee_classification"))["prediction"]]]
    assert scores == pytest.approx(probabilities(rows_by(Grader(gamma_run), study.paths["one"])), abs=2e-5)
