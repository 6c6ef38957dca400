"""Which model gave some grades."""

from dataclasses import dataclass

SEVERITY_THRESHOLD = 0.5
"""That of a model which stores none: it was measured on the weights of release 0.2.0."""


@dataclass(frozen=True)
class ModelInfo:
    """A grader, without its measurements.

    Attributes:
        version: the bundle's version and a hash of all that decides a grade, such as ``0.3.0+3fa9c21b``.
        weights: a hash of ``model.pt`` alone.
        grades: those that it knows.
        is_calibrated: whether it was fitted to a site's readers.
        earlier_hashes: by which earlier releases named the same model.
        severity_threshold: the most by which noise moves its severity; see ``scripts/measure_progression.py``.
    """

    version: str
    weights: str
    grades: tuple[int, ...]
    is_calibrated: bool = False
    earlier_hashes: tuple[str, ...] = ()
    severity_threshold: float = SEVERITY_THRESHOLD

    def is_same(self, other: "ModelInfo") -> bool:
        """Whether two models grade alike, whichever releases named them."""
        ours, theirs = (it.version.rpartition("+")[2] for it in (self, other))
        return ours == theirs or ours in other.earlier_hashes or theirs in self.earlier_hashes


def best_described(*models: ModelInfo) -> ModelInfo:
    """Of several descriptions of one model, the first that says the most."""
    return max(models, key=lambda it: (len(it.earlier_hashes), it.is_calibrated))
