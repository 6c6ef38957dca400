"""The outline of the joint space, and the minimum width of each compartment."""

from collections.abc import Sequence

from monai_siamgap.anatomy import Finding
from monai_siamgap.anatomy.margins import Margins
from monai_siamgap.anatomy.outliner import Outliner
from monai_siamgap.anatomy.rims import Plateau, RimTracer
from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.migration import JOINT_SPACE, RIM
from monai_siamgap.measurements.base import Measurement
from monai_siamgap.measurements.joint import COMPARTMENTS, Joint, length_columns
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.records.boxes import CROP_SIZE
from monai_siamgap.records.measurements import SCHEME, Code, Column, MeasurementInfo, MeasurementResult, Shape

_MAGNIFIED = "Magnification is not corrected unless the file did so."
_AT_DETECTOR = "Magnification is not corrected."
REMARKS = {
    "PixelSpacing": f"Millimetres are by Pixel Spacing (0028,0030). {_MAGNIFIED}",
    "calibrated PixelSpacing": (
        "Millimetres are by Pixel Spacing (0028,0030), which the file has corrected for magnification."
    ),
    "ImagerPixelSpacing": f"Millimetres are by Imager Pixel Spacing (0018,1164). {_AT_DETECTOR}",
    "corrected ImagerPixelSpacing": (
        "Millimetres are by Imager Pixel Spacing (0018,1164), divided by the file's magnification factor (0018,1114)."
    ),
    "NominalScannedPixelSpacing": f"Millimetres are by Nominal Scanned Pixel Spacing (0018,2010). {_AT_DETECTOR}",
    "header": f"Millimetres are by the spacing in the file's header. {_MAGNIFIED}",
    "no_spacing": "There are no millimetres, since no pixel spacing fits the file's other tags and a knee.",
    "no_floor": "There is no {} width, since the plateau's floor cannot be told from its rim.",
    "no_fibula": "The joint space has no widths, since the fibula is not clear enough to tell medial from lateral.",
    "distorted": "The joint space has no widths, since the knee's proportions show a squashed or stretched film.",
    "no_outline": "The joint space has no widths, since its outline cannot be trusted. The grade stands.",
}
"""By a spacing's source, or by what a knee lacks."""

_UNTRUSTED = MeasurementResult(remark=REMARKS["no_outline"])


class JointSpaceWidth(Measurement):
    """Outlines the joint space, and measures the narrowest place in the weight-bearing part of each compartment.

    Args:
        bundle: the folder of the bundle that has ``models/joint_space.pt`` and ``models/plateau_rim.pt``.
    """

    info = MeasurementInfo(
        name="joint_space",
        title="Joint space",
        version="2",
        columns=(
            *length_columns(
                "jsw_{}",
                "Minimum {} width",
                COMPARTMENTS,
                [
                    Code("JSW_PCT", SCHEME, "Width relative to the tibial plateau's width"),
                    Code("103355008", "SCT", "Width"),
                ],
                derivation=Code("255605001", "SCT", "Minimum"),
                is_followed=True,
            ),
            Column("spacing_source", "What gave the millimetres", kind="string", shown="study"),
            Column("plateau_mm", "The tibial plateau's width", "mm", shown="nowhere"),
            Column("knee_aspect", "The knee's height over its width", shown="nowhere"),
        ),
        code=Code("JOINT_SPACE", SCHEME, "Tibiofemoral joint space"),
        legend="Minimum widths; % is of the tibial plateau's width.",
        method="The minimum joint space width of each compartment was measured automatically within its weight-bearing "
        "part. From version 2 on, two visits were compared only where their medial rim distances lay within 1.25 % of "
        "the plateau, which is about 1 mm, and the knee's proportions within 10 %. Millimetres also needed a pixel "
        "spacing from the same source, and plateau widths within 5 %.",
        limits="Narrowing is negative. Another position of the knee looks like a change. Millimetres are corrected for "
        "magnification only where the files state it.",
        remark_name="jsw_remark",
        has_mask=True,
    )

    def __init__(self, bundle: str) -> None:
        self.weights = [Bundle(bundle).model_file(name) for name in (JOINT_SPACE, RIM)]

    def to(self, device: str) -> None:
        self.outliner = Outliner.from_weights(self.weights[0], device)
        self.tracer = RimTracer.from_weights(self.weights[1], device)

    def __call__(self, knee: Finding, film: Radiograph) -> MeasurementResult:
        assert knee.crop is not None
        (outline,) = self.outliner(knee.crop[None])
        return (
            widths_of(outline.margins, self.tracer(knee.crop, outline), knee, film)
            if outline.is_trusted
            else _UNTRUSTED
        )


def widths_of(margins: Margins, plateaus: Sequence[Plateau], knee: Finding, film: Radiograph) -> MeasurementResult:
    """Measure the margins of a knee's crop. The result's ``detail`` is the :class:`Joint`."""
    assert knee.crop_box is not None
    box, seen = knee.crop_box, knee.crop_box.within(film.frame)
    across, down = box.width / CROP_SIZE, box.height / CROP_SIZE
    if margins.left < (seen.x0 - box.x0) / across or margins.right > (seen.x1 - box.x0) / across:
        return _UNTRUSTED  # the plateau runs off the film, so its width and its weight-bearing parts are unknown
    outline = Shape.through(knee.on_film(margins.outline()), "outline")
    if knee.is_distorted or not knee.fibula:
        remark = REMARKS["distorted" if knee.is_distorted else "no_fibula"]
        return MeasurementResult(shapes=(outline,), remark=remark, mask=margins.mask())

    joint = Joint(margins, plateaus, knee.fibula, (across, down * film.aspect), film.spacings)
    calipers = joint.with_a_floor(margins.calipers(joint.pixel))
    values = joint.lengths({f"jsw_{part}": it.length for part, it in calipers.items()})
    values["knee_aspect"] = knee.aspect
    if joint.spacing:
        values |= {"spacing_source": joint.spacing.source, "plateau_mm": joint.plateau * joint.spacing.column_mm}
    withheld = " or ".join(part for part in COMPARTMENTS if part not in calipers)
    remarks = [REMARKS["no_floor"].format(withheld)] if withheld else []
    remarks.append(REMARKS[joint.spacing.source if joint.spacing else "no_spacing"])
    lines = (Shape.through(knee.on_film([it.femur, it.tibia]), "caliper", part) for part, it in calipers.items())
    return MeasurementResult(values, (outline, *lines), " ".join(remarks), margins.mask(), joint, scales=joint.scales)
