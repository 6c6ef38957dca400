"""The minimum joint space width of each compartment, in the film's own geometry."""

from monai_siamgap.anatomy import Finding
from monai_siamgap.anatomy.margins import Margins
from monai_siamgap.anatomy.outliner import Outliner
from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.migration import JOINT_SPACE
from monai_siamgap.measurements.base import Measurement
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.records.boxes import CROP_SIZE
from monai_siamgap.records.measurements import (
    SCHEME,
    Alike,
    Code,
    Column,
    MeasurementInfo,
    MeasurementResult,
    Shape,
    Value,
)

_COMPARTMENTS = ("medial", "lateral")
_PLATEAU_MM = (50, 125)  # a small knee, to a large and magnified one; beyond them the file's spacing is wrong
_ONE_SCALE = (Alike("spacing_source"), Alike("plateau_mm", 0.1))  # bone does not grow so: a film was resized
_UNITS = {
    "pct": ("%", "% of the plateau", Code("JSW_PCT", SCHEME, "Width relative to the tibial plateau's width"), ()),
    "mm": ("mm", "mm", Code("103355008", "SCT", "Width"), _ONE_SCALE),
}

_MAGNIFIED = "Magnification is not corrected unless the file did so."
_AT_DETECTOR = "Magnification is not corrected."
REMARKS = {
    "PixelSpacing": f"Millimetres are by Pixel Spacing (0028,0030). {_MAGNIFIED}",
    "calibrated PixelSpacing": (
        "Millimetres are by Pixel Spacing (0028,0030), which the file has corrected for magnification."
    ),
    "ImagerPixelSpacing": f"Millimetres are by Imager Pixel Spacing (0018,1164). {_AT_DETECTOR}",
    "NominalScannedPixelSpacing": f"Millimetres are by Nominal Scanned Pixel Spacing (0018,2010). {_AT_DETECTOR}",
    "header": f"Millimetres are by the spacing in the file's header. {_MAGNIFIED}",
    "no_spacing": "There are no millimetres, since the file gives no pixel spacing that fits a knee.",
    "no_fibula": "The joint space has no widths, since the fibula is not clear enough to tell medial from lateral.",
    "no_outline": "The joint space has no widths, since its outline cannot be trusted. The grade stands.",
}
"""By a spacing's source, or by what a knee lacks."""


class JointSpaceWidth(Measurement):
    """Outlines the joint space, and measures the narrowest place in the weight-bearing part of each compartment.

    Args:
        bundle: the folder of the bundle that has ``models/joint_space.pt``.
    """

    info = MeasurementInfo(
        name="joint_space",
        title="Joint space",
        columns=(
            *(
                Column(
                    name=f"jsw_{part}_{suffix}",
                    meaning=f"Minimum {part} width, in {words}",
                    unit=unit,
                    label=part,
                    part=part,
                    code=code,
                    derivation=Code("255605001", "SCT", "Minimum"),
                    is_followed=True,
                    needs=needs,
                )
                for suffix, (unit, words, code, needs) in _UNITS.items()
                for part in _COMPARTMENTS
            ),
            Column("spacing_source", "What gave the millimetres", kind="string", shown="study"),
            Column("plateau_mm", "The tibial plateau's width", "mm", shown="nowhere"),
        ),
        code=Code("JOINT_SPACE", SCHEME, "Tibiofemoral joint space"),
        legend="Minimum widths; % is of the tibial plateau's width.",
        method="The minimum joint space width of each compartment was measured automatically within its weight-bearing "
        "part. Millimetres were compared only where both films had their pixel spacing from the same source, and "
        "plateau widths within 10 %.",
        limits="Narrowing is negative. Another position of the knee or the beam looks like a change. Magnification is "
        "not corrected unless the files did so.",
        why_no_change="a visit has no spacing, takes it from another tag, or makes the plateau over 10 % wider or "
        "narrower",
        remark_name="jsw_remark",
        has_mask=True,
    )

    def __init__(self, bundle: str) -> None:
        self.weights = [Bundle(bundle).model_file(JOINT_SPACE)]

    def to(self, device: str) -> None:
        self.outliner = Outliner.from_weights(self.weights[0], device)

    def __call__(self, knee: Finding, film: Radiograph) -> MeasurementResult:
        assert knee.crop is not None
        (outline,) = self.outliner(knee.crop[None])
        return widths_of(outline.margins, knee, film) if outline.is_trusted else _UNTRUSTED


_UNTRUSTED = MeasurementResult(remark=REMARKS["no_outline"])


def widths_of(margins: Margins, knee: Finding, film: Radiograph) -> MeasurementResult:
    """Measure the margins of a knee's crop."""
    assert knee.crop_box is not None
    box, seen = knee.crop_box, knee.crop_box.within(film.frame)
    across, down = box.width / CROP_SIZE, box.height / CROP_SIZE
    if margins.left < (seen.x0 - box.x0) / across or margins.right > (seen.x1 - box.x0) / across:
        return _UNTRUSTED  # the plateau runs off the film, so its width and its weight-bearing parts are unknown
    outline = Shape.through(knee.on_film(margins.outline()), "outline")
    if not knee.fibula:
        return MeasurementResult(shapes=(outline,), remark=REMARKS["no_fibula"], mask=margins.mask())

    # Without a spacing, a box that the locator found oblong shows how the film was squashed.
    pixel = (across, down * film.aspect if film.has_spacing or box == film.frame else across)
    left, right = margins.calipers(pixel)
    calipers = dict(zip(_COMPARTMENTS, (right, left) if knee.fibula == "left" else (left, right), strict=True))
    plateau, basis = margins.plateau(pixel), "no_spacing"
    values: dict[str, Value] = {f"jsw_{part}_pct": 100 * it.length / plateau for part, it in calipers.items()}
    if film.spacing and _PLATEAU_MM[0] <= plateau * film.spacing.column_mm <= _PLATEAU_MM[1]:
        column_mm, basis = film.spacing
        values |= {f"jsw_{part}_mm": it.length * column_mm for part, it in calipers.items()}
        values |= {"spacing_source": basis, "plateau_mm": plateau * column_mm}
    lines = (Shape.through(knee.on_film([it.femur, it.tibia]), "caliper", part) for part, it in calipers.items())
    return MeasurementResult(values, (outline, *lines), REMARKS[basis], margins.mask())
