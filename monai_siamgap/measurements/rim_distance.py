"""How far the beam was off the medial plateau."""

import numpy as np

from monai_siamgap.anatomy import Finding
from monai_siamgap.measurements.joint import Joint, JointMeasurement, length_columns
from monai_siamgap.records.measurements import SCHEME, Code, MeasurementInfo, MeasurementResult, Shape


class RimDistance(JointMeasurement):
    """From the medial plateau's floor to its rim. It is near 0 where the beam ran along the plateau."""

    info = MeasurementInfo(
        name="rim",
        title="Rim distance",
        columns=tuple(
            length_columns(
                "rim_distance",
                "Rim distance",
                ["medial"],
                [
                    Code("RIM_DISTANCE_PCT", SCHEME, "Rim distance relative to the tibial plateau's width"),
                    Code("RIM_DISTANCE", SCHEME, "Distance from the tibial plateau's floor to its rim"),
                ],
            )
        ),
    )

    def measure(self, joint: Joint, knee: Finding) -> MeasurementResult:
        plateau = joint.by_compartment(joint.plateaus)["medial"]
        if plateau.distance is None:
            return MeasurementResult(remark="The rim cannot be traced, so this visit is compared with no other.")
        length = plateau.distance * joint.pixel[1] * np.cos(joint.margins.tilt(joint.pixel))
        line = Shape.through(knee.on_film(np.array([plateau.rim, plateau.floor])), "line", "medial")
        return MeasurementResult(joint.lengths({"rim_distance": length}), (line,))
