"""Progression above the noise, yearly rates and groups."""

import numpy as np
import pytest

from monai_siamgap import UserError
from monai_siamgap.cli import main
from monai_siamgap.measurements import JointSpaceWidth, RimDistance
from monai_siamgap.records.measurements import MeasurementResult
from monai_siamgap.study.summarizing import summarize
from scripts.measure_progression import answers, counted, second_crops
from tests.study.made_up import MadeUp, knee, refused
from tests.support import read_rows


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path, measurements=(JointSpaceWidth.info, RimDistance.info))


def measured(side, mm=4.0, rim=1.0, source="PixelSpacing", grade=2):
    widths = {"jsw_medial_mm": mm, "jsw_medial_pct": mm / 0.8, "spacing_source": source, "plateau_mm": 80}
    rims = {} if rim is None else {"rim_distance_pct": rim}
    return knee(side, grade, joint_space=MeasurementResult(widths), rim=MeasurementResult(rims))


def add(made, patient, year, record):
    made.add(f"{patient}{record.side}-{year}", record, PatientID=patient, StudyDate=f"{year}0101")


def test_a_grade_that_flips_at_a_border_is_no_progression_unless_a_reader_says_so(made, tmp_path):
    before, flipped, stepped = [0.1, 0.46, 0.44, 0, 0], [0.1, 0.4, 0.5, 0, 0], [0, 0.1, 0.8, 0.1, 0]
    for patient, visits in {
        "1": (before, flipped),
        "2": (before, stepped),
        "3": (flipped, before),
        "4": (before, flipped),
    }.items():
        for year, probabilities in zip((2020, 2022), visits, strict=True):
            add(made, patient, year, knee("R", np.array(probabilities)))
    made.read("4R-2020", 1)
    made.read("4R-2022", 2)
    later = made.cells("grade_change", "progressed", "incident_oa", "years_since_baseline")[1::2]
    assert later == [(1, 0, 0, 2.001), (1, 1, 1, 2.001), (-1, 0, None, 2.001), (1, 1, 1, 2.001)]
    counts = summarize(made.results, tmp_path / "out")["progression"]
    assert [counts[it] for it in ("worsened", "improved", "within_noise", "incident", "at_risk")] == [2, 0, 2, 2, 3]


@pytest.mark.slow
def test_two_crops_of_one_film_seldom_progress_and_a_clear_step_does(grader, data):
    files = sorted(data.glob("oai-crops/val/*/*"))[::2]
    own, threshold = answers(grader, files), grader.pipeline.model.severity_threshold
    assert (counted(own, second_crops(grader, files, 1)[:, 0], threshold) > 0).mean() <= 0.01
    assert (counted(own[:, own[0] == 0, None], own[:, None, own[0] == 2], threshold) > 0).mean() > 0.99


def test_years_come_from_dates_or_from_labels_that_state_a_time(made):
    for name in ("a", "b", "c", "d"):
        made.add(f"{name}.png", knee("R", 1))
    labels = "file,patient,visit\na.png,1,baseline\nb.png,1,18 months\nc.png,2,V1\nd.png,2,V2\n"
    assert made.cells("years_since_baseline", labels=labels) == [(0,), (1.5,), (0,), (None,)]


def test_a_change_needs_alike_rims_and_one_spacing_and_the_others_are_counted(made, tmp_path):
    add(made, "1", 2020, measured("R"))
    add(made, "1", 2021, measured("R", 3.8, rim=2.2))
    add(made, "1", 2022, measured("R", 3.0, rim=2.4))
    add(made, "1", 2023, measured("R", 3.0, rim=None))
    add(made, "1", 2024, measured("R", 3.2, source="corrected ImagerPixelSpacing"))
    add(made, "1", 2025, knee("R", 2, joint_space=MeasurementResult(), rim=MeasurementResult()))
    changes = made.cells("jsw_medial_mm_change", "jsw_medial_pct_change")
    assert changes == [(0, 0), (-0.2, -0.25), (None, None), (None, None), (None, -1), (None, None)]
    summary = summarize(made.results, tmp_path / "out", made.labels("patient,arm\n1,A\n"), by="arm")
    for found in (summary, summary["by_group"]["groups"][0]):
        it = found["joint_space_change"]["jsw_medial_mm"]
        assert (it["pairs"], it["left_out"]) == (5, {"no_value": 1, "rim": 2, "spacing": 1})
    assert any("rim, 2" in it and "spacing, 1" in it for it in summary["cautions"])


def test_a_group_of_one_patient_has_no_rate_and_no_course(made, tmp_path):
    for patient in "123":
        add(made, patient, 2020, measured("R"))
        add(made, patient, 2021, measured("R", 3.8))
    summary = summarize(made.results, tmp_path / "out", made.labels("patient,arm\n1,A\n2,A\n3,B\n"), by="arm")
    found = (*summary["by_group"]["groups"], *summary["by_group"]["differences"])
    assert [bool(it["joint_space_change"]["jsw_medial_mm"]["per_year"]) for it in found] == [True, False, False]
    assert (tmp_path / "out/joint_space_over_time.svg").is_file()


def test_a_trials_arms_get_their_rates_prevalences_and_differences(made, tmp_path):
    random, table = np.random.default_rng(0), "Patient;Trial arm\n"
    for patient in range(1, 41):
        arm, loss = ("placebo", 0.2) if patient % 2 else ("=<b>Drug $1$", 0.05)
        table += f"{patient:03};{arm.upper() if patient == 1 else arm}\n" * (patient != 40)
        for side in "RL":
            for years in (0, 1, 2 + patient % 3):
                mm = round(4 - loss * years + random.normal(0, 0.05), 2)
                add(made, str(patient), 2020 + years, measured(side, mm, grade=1 + patient % 2))
    out = tmp_path / "out"
    assert (
        main(
            [
                "cohort",
                str(made.results),
                "--labels",
                str(made.labels(table)),
                "--by",
                "trial ARM",
                "--output",
                str(out),
            ]
        )
        == 0
    )
    summary = summarize(made.results, tmp_path / "again", made.labels(table), by="Trial arm")
    (drug, placebo), (difference,) = summary["by_group"]["groups"], summary["by_group"]["differences"]
    assert [(it["knees"], it["patients"]) for it in (drug, placebo)] == [(38, 19), (40, 20)]
    assert summary["by_group"]["without_group"] == 2
    for found, truth in ((drug, -0.05), (placebo, -0.2), (difference, -0.15)):
        rate = found["joint_space_change"]["jsw_medial_mm"]["per_year"]
        assert truth - 0.02 < rate["low"] < truth < rate["high"] < truth + 0.02
    assert difference["prevalence"]["value"] == pytest.approx(0.9)
    assert placebo["joint_space_change"]["jsw_medial_mm"]["srm"]["high"] < -5
    assert {row["Trial arm"] for row in read_rows(out / "knees.csv")} == {"PLACEBO", "'=<b>Drug $1$", ""}
    assert "<b>Drug" not in (page := (out / "summary.html").read_text())
    assert "=&lt;b&gt;Drug $1$" in (out / "joint_space_over_time.svg").read_text()
    assert "joint_space_by_grade.svg" in page


@pytest.mark.parametrize(
    ("table", "by", "expected"),
    [
        ("patient,side,arm\n1,R,A\n", "arm", ["", "", "A", "A"]),
        ("patient,side,arm\n1,R,None\n1,L,NA\n", "arm", ["", "", "None", "None"]),
        ("patient,side,arm\n1,R,Drug\xa0A\n1,L,Drug  A\n", "arm", ["Drug A"] * 4),
        ("patient,date,arm\n1,2020-01-01,A\n", "arm", ["A"] * 4),
        ("file,arm\n1L-2021,B\n1R-2020,A\n", "arm", ["B", "B", "A", "A"]),
        ("patient,side\n1,R\n1,L\n", "side", ["L", "L", "R", "R"]),
        ("patient,date,arm\n1,2020-01-01,A\n1,2021-01-01,B\n", "arm", "row 2 and row 3 put one knee in two groups"),
        ("patient,arm\n1,A\n", "group", "lacks the column 'group'"),
        ("patient,arm\n1,\n", "arm", "no knee has a value"),
        (
            "patient,age\n" + "".join(f"{it},{40 + it}\n" for it in range(1, 14)),
            "age",
            "13 values, and the limit is 12",
        ),
    ],
)
def test_a_group_is_of_a_knee_at_all_its_visits(made, tmp_path, table, by, expected):
    for side in "RL":
        for year in (2020, 2021):
            add(made, "1", year, measured(side))
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            summarize(made.results, tmp_path / "out", made.labels(table), by=by)
        return
    summarize(made.results, tmp_path / "out", made.labels(table), by=by)
    assert [row["group_side" if by == "side" else by] for row in read_rows(tmp_path / "out/knees.csv")] == expected


def test_each_column_has_its_own_baseline_and_a_squashed_or_resized_film_no_change(made):
    def visit(year, **values):
        usual = {
            "jsw_medial_mm": 4.0,
            "jsw_lateral_pct": 7.0,
            "spacing_source": "header",
            "plateau_mm": 80,
            "knee_aspect": 1.08,
        }
        known = {name: it for name, it in (usual | values).items() if it is not None}
        add(
            made,
            "1",
            year,
            knee("R", 2, joint_space=MeasurementResult(known), rim=MeasurementResult({"rim_distance_pct": 1})),
        )

    visit(2020, jsw_medial_mm=None)
    visit(2021)
    visit(2022, jsw_medial_mm=3.8)
    visit(2023, jsw_medial_mm=3.7, plateau_mm=74)
    visit(2024, jsw_medial_mm=3.2, jsw_lateral_pct=5.6, knee_aspect=0.9)
    assert made.cells("jsw_medial_mm_change", "jsw_lateral_pct_change") == [
        (None, 0),
        (0, 0),
        (-0.2, 0),
        (None, 0),
        (None, None),
    ]


def test_replaced_knees_and_patients_without_films_are_counted(made, tmp_path):
    add(made, "1", 2020, measured("R"))
    add(made, "1", 2022, refused("replaced", "R"))
    summary = summarize(
        made.results, tmp_path / "out", made.labels("patient,visit,arm\n1,V1,A\n1,V2,A\n2,V1,B\n"), by="arm"
    )
    assert (summary["progression"]["replaced"], summary["by_group"]["groups"][0]["progression"]["replaced"]) == (1, 1)
    assert summary["by_group"]["without_films"] == 1
    assert any("replaced during follow-up" in it for it in summary["cautions"])
