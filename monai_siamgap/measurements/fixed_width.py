"""Each compartment's width at a fixed place, which follows change better than the minimum."""

from monai_siamgap.anatomy import Finding
from monai_siamgap.measurements.joint import COMPARTMENTS, Joint, JointMeasurement, length_columns
from monai_siamgap.records.measurements import SCHEME, Code, MeasurementInfo, MeasurementResult, Shape


class FixedWidth(JointMeasurement):
    """The mean gap from 12 to 20 % of the plateau's width from each edge, at right angles to the plateau."""

    info = MeasurementInfo(
        name="fixed_width",
        title="Fixed-place width",
        columns=tuple(
            length_columns(
                "jsw_{}_fixed",
                "Fixed-place {} width",
                COMPARTMENTS,
                [
                    Code("JSW_FIXED_PCT", SCHEME, "Fixed-place width relative to the tibial plateau's width"),
                    Code("JSW_FIXED", SCHEME, "Fixed-place width"),
                ],
                is_followed=True,
            )
        ),
        method="The fixed-place width was the mean gap from 12 to 20 % of the tibial plateau's width from the "
        "compartment's own edge, at right angles to the plateau. Visits were compared as for the minimum width.",
        limits="Narrowing is negative.",
    )

    def measure(self, joint: Joint, knee: Finding) -> MeasurementResult:
        calipers = joint.fixed_calipers.items()
        return MeasurementResult(
            joint.lengths({f"jsw_{part}_fixed": it.length for part, it in calipers}),
            tuple(Shape.through(knee.on_film([it.femur, it.tibia]), "line", part) for part, it in calipers),
        )
