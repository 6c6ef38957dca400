"""Measure calibration and the prevalence's interval: python -m scripts.measure_study --help"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from monai_siamgap.calibration.duplicates import related_groups
from monai_siamgap.calibration.site_map import Trial, apply_map, fit_map
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.results.folder import ResultsFolder
from monai_siamgap.stats.agreement import confusion, kappa
from monai_siamgap.stats.prevalence import Sample
from monai_siamgap.study.agreement import with_grades
from monai_siamgap.study.estimates import sample_of
from monai_siamgap.study.knee_visits import KneeVisit, knee_visits
from monai_siamgap.study.loading import open_study
from monai_siamgap.study.sampling import Sampled


def measure_calibration(visits: list[KneeVisit], results: ResultsFolder, read: int, draws: int) -> None:
    """Calibrate on some random knees, and score the knees that are related to none of them."""
    visits = [it for it in visits if it.is_graded and it.reader_grade is not None]
    groups, random = related_groups([it.knee for it in visits], results)[0], np.random.default_rng(0)
    probabilities, grades = sample_of(visits, {}).probabilities, np.array([it.reader_grade for it in visits])
    rows = []
    for _ in range(draws):
        drawn = random.choice(len(visits), read, replace=False)
        others = ~np.isin(groups, groups[drawn])
        before, truth = probabilities[others], grades[others]
        is_applied = Trial.of(probabilities[drawn], grades[drawn], groups[drawn]).has_gain
        after = apply_map(fit_map(probabilities[drawn], grades[drawn]), before) if is_applied else before
        row = {"applied": float(is_applied), "other knees": len(truth), "OA by readers": (truth >= 2).mean()}
        for name, it in (("before", before), ("after", after)):
            row |= {f"kappa {name}": kappa(confusion(truth, it.argmax(1))), f"p_oa {name}": it[:, 2:].sum(1).mean()}
        rows.append(row | {"gain": row["kappa after"] - row["kappa before"], "0.75 up": row["kappa after"] >= 0.75})
    print(f"\nCalibration on {read} of {len(visits)} knees in {len(set(groups))} groups, {draws} draws")
    print(pd.DataFrame(rows).astype(float).describe(percentiles=[0.05, 0.95]).T.round(3).iloc[:, 1:].to_string())


def measure_coverage(visits: list[KneeVisit], read: int, patients: int, draws: int) -> None:
    """Draw cohorts from the patients with replacement, read some knees of each, and compare with all readings."""
    labelled = with_grades({it: Sampled(it.verdicts, 1) for it in visits})
    whole, random = sample_of(list(labelled), labelled), np.random.default_rng(0)
    truth = np.r_[whole.answers[:, 2:].sum(1).mean(), whole.answers.mean(0)]
    members = [np.flatnonzero(whole.patients == it) for it in np.unique(whole.patients)]
    found = []
    for _ in range(draws):
        chosen = [members[it] for it in random.integers(len(members), size=patients)]
        knees, owners = np.concatenate(chosen), np.repeat(np.arange(patients), list(map(len, chosen)))
        weights = (random.permutation(len(knees)) < read).astype(float)
        answers = np.where(weights[:, None], whole.answers[knees], np.nan)
        oa, by_grade = Sample(whole.probabilities[knees], answers, owners, weights).prevalence(corrected=True)
        alone = Sample(whole.probabilities[knees] * np.nan, answers, owners, weights).prevalence(corrected=True)[0]
        found.append([list(it.values()) for it in (oa, *by_grade, alone)])
    (value, low, high), truth = np.transpose(found, (2, 0, 1)), np.r_[truth, truth[0]]
    columns = {"truth": truth, "bias": value.mean(0) - truth, "covered": ((low <= truth) & (truth <= high)).mean(0)}
    names = ["OA", *(f"KL {grade}" for grade in KL_GRADES), "OA, readings alone"]
    print(f"\nPrevalence from {read} read knees of {patients} patients, {draws} cohorts")
    print(pd.DataFrame(columns | {"width": (high - low).mean(0)}, names).round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["calibration", "coverage"])
    parser.add_argument("folder", type=Path, help="the results of siamgap predict")
    parser.add_argument("--labels", type=Path, help="a grade for every knee of the results")
    parser.add_argument("--read", type=int, nargs="+", default=[100], help="the knees read in each draw")
    parser.add_argument("--draws", type=int, help="default: 100 for calibration, 1000 for coverage")
    options = parser.parse_args()
    results = ResultsFolder(options.folder)
    visits = knee_visits(open_study(results, options.labels))
    for read in options.read:
        if options.what == "calibration":
            measure_calibration(visits, results, read, options.draws or 100)
        else:
            measure_coverage(visits, read, 1000, options.draws or 1000)


if __name__ == "__main__":
    main()
