"""A header counts only if its meaning is certain, and ``--column`` names the rest."""

import logging

import pytest

from monai_siamgap import UserError
from monai_siamgap.labels.tables import TABLE_READER, read_labels


@pytest.fixture
def read(tmp_path):
    def rows(text, *columns):
        (tmp_path / "t.csv").write_text(text.replace(" | ", "\n"))
        table = read_labels(tmp_path / "t.csv", columns=columns, needs_grades=False)
        return [(row.side, row.verdicts) for row in table.rows]

    return rows


@pytest.mark.parametrize(
    "other", ["kl_eligible", "Grade Ahlback", "KL hip", "KL re", "model grade", "grade 2", "R2", "label", "OARSI grade"]
)
def test_a_column_that_only_mentions_grades_is_no_reader(read, other):
    assert read(f"file,{other},kl_grade | a,1,3") == [("", {TABLE_READER: "3"})]


@pytest.mark.parametrize(
    ("text", "message", "columns", "expected"),
    [
        (
            "file;KL re;KL li | a;1;3",
            "'KL re', 'KL li'.*grade_right",
            ["grade_right=KL re", "grade_left=kl LI"],
            [("R", {TABLE_READER: "1"}), ("L", {TABLE_READER: "3"})],
        ),
        (
            "file,KL Ann,KL Bob | a,1,3",
            "--column grade=",
            ["grade=KL Ann", "grade=KL Bob"],
            [("", {"KL Ann": "1", "KL Bob": "3"})],
        ),
        (
            "file,rater A,rater B,KL | a,1,1,2",
            "could each be the grade",
            ["consensus=KL"],
            [("", {"rater A": "1", "rater B": "1", "consensus": "2"})],
        ),
        ("file,KL,final | a,3,1", "--column consensus=", ["consensus="], [("", {TABLE_READER: "3"})]),
        (
            "file,KL,consensus | a,3,1",
            "--column consensus=",
            ["consensus=consensus"],
            [("", {TABLE_READER: "3", "consensus": "1"})],
        ),
        (
            "file,rater A,rater B,Adjudicated | a,3,3,0",
            "only a flag",
            ["consensus="],
            [("", {"rater A": "3", "rater B": "3"})],
        ),
        ("file,KL,KL left | a,3,1", "do not go together", ["grade=KL"], [("", {TABLE_READER: "3"})]),
        ("file,Index side,KL | a,2,3", "--column side=", ["side=Index side"], [("L", {TABLE_READER: "3"})]),
        ("file,hand,KL | a,L,3 | b,n/a,", "--column side=", ["side="], [("", {TABLE_READER: "3"}), ("", {})]),
        ("file,knee,KL | a,17,3", "--column side=", ["side="], [("", {TABLE_READER: "3"})]),
        ("file,ID,KL | a,7,3 | b,7,", "--column patient=ID", ["patient=ID"], [("", {TABLE_READER: "3"}), ("", {})]),
        ("Fall,KL | 7,3", "--column ROLE=HEADER", ["patient=Fall"], [("", {TABLE_READER: "3"})]),
    ],
)
def test_a_doubt_is_refused_with_the_option_that_settles_it(read, text, message, columns, expected):
    with pytest.raises(UserError, match=message):
        read(text)
    assert read(text, *columns) == expected


def test_an_adjudicator_counts_beside_a_single_reader(read):
    assert read("file,reader 1,adjudicated | a,1,2") == [("", {TABLE_READER: "1", "consensus": "2"})]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["KL"], "ROLE=HEADER"),
        (["score=KL"], "the roles are"),
        (["grade=KLG"], "lacks the column 'KLG'"),
        (["file=file", "file=KL"], "given twice"),
        (["grade=KL", "side=kl"], "one header twice"),
    ],
)
def test_a_mistyped_option_is_refused(read, columns, message):
    with pytest.raises(UserError, match=message):
        read("file,KL | a,1", *columns)


def test_each_columns_role_is_told(read, caplog):
    with caplog.at_level(logging.INFO, "monai_siamgap"):
        read("Image,kl_eligible,KL,reading date | a,1,3,2024-05-06")
    assert "file = 'Image'; grade = 'KL'. Not used: 'kl_eligible', 'reading date'." in caplog.text
