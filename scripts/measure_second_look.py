"""Risk-coverage curves of the rules that could mark a knee for a second look, and what the present rule catches.

    python -m scripts.measure_second_look RESULTS [RESULTS ...]

Each is a results folder of images that lie in folders named by their readers' grade. Choose on the first, which should
be the OAI's validation knees, and check on the others.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from monai_siamgap.grades import KL_GRADES, parse_grade
from monai_siamgap.records.knees import KneeRecord

SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)


def doubts(p: np.ndarray) -> dict[str, np.ndarray]:
    """Each rule's score for ``[N, 5]`` probabilities. Knees with the highest are marked first."""
    ranked, distance = np.sort(p), np.abs(np.array(KL_GRADES) - p.argmax(1)[:, None])
    return {
        "gap between the two likeliest grades": ranked[:, -2] - ranked[:, -1],
        "probability of another grade": 1 - ranked[:, -1],
        "entropy": -(p * np.log(p.clip(1e-12))).sum(1),
        "expected error in grades": (p * distance).sum(1),
        "p_oa near a half": -np.abs(p[:, 2:].sum(1) - 0.5),
    }


def measure(folder: Path) -> None:
    with (folder / "predictions.csv").open(newline="", encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["status"] == "graded"]
    p = np.array([[float(row[f"p_kl{grade}"] or 0) for grade in KL_GRADES] for row in rows])
    truth, grade = np.array([parse_grade(Path(row["file"]).parent.name) for row in rows]), p.argmax(1)
    wrong = grade != truth
    print(f"\n{folder}: {len(rows)} knees, {wrong.sum()} disagreements. Risk among the unmarked, by share marked:\n")
    print("| Rule | Area under the curve |", " | ".join(f"{share:.0%}" for share in SHARES), "|")
    for name, doubt in doubts(p).items():
        risk = wrong[np.argsort(doubt)].cumsum() / np.arange(1, len(rows) + 1)
        cells = (f"{risk[round((1 - share) * len(rows)) - 1]:.1%}" for share in SHARES)
        print(f"| {name} | {risk.mean():.3f} |", " | ".join(cells), "|")
    kinds = {"any": wrong, "over one grade": np.abs(grade - truth) > 1, "about OA": (grade >= 2) != (truth >= 2)}
    rules = {
        "second_look": np.array([KneeRecord().graded(KL_GRADES, it).second_look for it in p]),
        "release 0.1.0": doubts(p)["gap between the two likeliest grades"] > -0.2,
    }
    print()
    for name, marked in rules.items():
        caught = ", ".join(f"{kind} {(it & marked).sum()} of {it.sum()}" for kind, it in kinds.items())
        print(f"{name}: marks {marked.sum()} ({marked.mean():.0%}); catches {caught}; ", end="")
        print(f"{wrong[marked].mean():.0%} of the marked and {wrong[~marked].mean():.0%} of the others disagree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", nargs="+", type=Path)
    for results in parser.parse_args().results:
        measure(results)
