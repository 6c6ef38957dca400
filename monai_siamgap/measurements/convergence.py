"""The joint line convergence angle."""

import numpy as np

from monai_siamgap.anatomy import Finding
from monai_siamgap.measurements.joint import ONE_VIEW, Joint, JointMeasurement
from monai_siamgap.records.measurements import SCHEME, Code, Column, MeasurementInfo, MeasurementResult


class ConvergenceAngle(JointMeasurement):
    """Between the femur's and the tibia's line through both fixed places; positive where the joint opens laterally."""

    info = MeasurementInfo(
        name="convergence",
        title="Convergence angle",
        columns=(
            Column(
                "jlca_deg",
                "Joint line convergence angle, in degrees",
                "deg",
                label="opens laterally by",
                code=Code("JLCA", SCHEME, "Joint line convergence angle"),
                is_followed=True,
                needs=ONE_VIEW,
            ),
        ),
        method="The joint line convergence angle lay between the femoral and the tibial line through the two fixed "
        "places, and was positive where the joint opened laterally.",
        limits="Medial narrowing raises it.",
        is_charted=False,
    )

    def measure(self, joint: Joint, knee: Finding) -> MeasurementResult:
        if len(joint.fixed_calipers) < 2:
            return MeasurementResult()
        medial, lateral = (np.array([it.femur, it.tibia]) * joint.pixel for it in joint.fixed_calipers.values())
        femoral, tibial = (np.arctan2(down, abs(across)) for across, down in lateral - medial)
        return MeasurementResult({"jlca_deg": np.degrees(tibial - femoral)})
