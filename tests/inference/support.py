from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.inference.finding import Finding, Reading


def with_a_missing_knee(grader, monkeypatch):
    """Have a grader give each film a refused right knee without a box, before its other findings."""
    read = grader.read

    def read_more(*arguments, **options):
        for it in read(*arguments, **options):
            missing = Finding(
                it.findings[0].file, Refusal(ReasonCode.SECOND_KNEE, "it was not found"), "R", "DICOM tag"
            )
            yield Reading(it.path, it.film, [missing, *it.findings])

    monkeypatch.setattr(grader, "read", read_more)
    return grader


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
