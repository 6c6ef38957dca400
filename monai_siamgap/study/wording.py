"""A summary's findings and cautions as sentences, which the console and the page share. None names a patient."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from monai_siamgap.labels.readers import UNRESOLVED
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.stats.prevalence import FEWEST_READINGS, Estimate
from monai_siamgap.study.changes import OTHER_VERSION
from monai_siamgap.study.counting import LEFT_OUT, WITHOUT_GRADE


def percent(it: Estimate) -> str:
    """Such as ``37.0 % (28.9 to 45.7)``."""
    return f"{100 * it['value']:.1f} % ({100 * it['low']:.1f} to {100 * it['high']:.1f})"


def points(it: Estimate) -> str:
    """A difference of shares, such as ``−3.0 points (−8.9 to 2.7)``."""
    return percent(it).replace("%", "points").replace("-", "−")


def decimal(it: Estimate, digits: int = 2) -> str:
    """Such as ``0.76 (0.68 to 0.82)``."""
    value, low, high = (f"{it[end]:z.{digits}f}" for end in ("value", "low", "high"))
    return f"{value} ({low} to {high})".replace("-", "−")


def causes_of(left_out: Mapping[str, int]) -> str:
    """Why pairs of visits have no change, such as ``rim, 3; no value, 1``."""
    return "; ".join(f"{cause.replace('_', ' ')}, {count:,}" for cause, count in left_out.items()) or "none"


def left_out_of(counts: dict[str, Any]) -> str:
    """Such as ``other views, 3; patients under 18, 1``."""
    return _listed(LEFT_OUT, counts["files_left_out"] | counts["films_left_out"])


def without_grade(counts: dict[str, Any]) -> str:
    """Such as ``replaced, 3; readers disagree, 1``."""
    return _listed(WITHOUT_GRADE, counts["by_status"])


def _listed(words: dict[str, str], counts: dict[str, int]) -> str:
    return "; ".join(f"{text.lower()}, {counts[name]:,}" for name, text in words.items() if counts.get(name))


def headline(summary: dict[str, Any], measurements: Sequence[MeasurementInfo]) -> list[str]:
    """The counts, the prevalence, the agreement, and the yearly change in what is charted."""
    counts, agreement = summary["counts"], summary.get("agreement", {})
    lines = [
        f"Knees: {counts['knees']:,}. Patients: {counts['patients']:,}. Knee-visits: {counts['knee_visits']:,}, "
        f"of which {counts['by_status'].get('graded', 0):,} have a grade."
    ]
    if left_out := left_out_of(counts):
        lines.append(f"Files left out: {left_out}. See left_out.csv.")
    if summary["prevalence"]:
        basis = (
            f"from the readings of {summary['prevalence_read']:,}" if _is_corrected(summary) else "by the model alone"
        )
        lines.append(
            f"Prevalence of OA (KL 2 or more) with its 95 % interval: {percent(summary['prevalence'])}, in "
            f"{summary['prevalence_knees']:,} knees at their first visit, {basis}."
        )
    if "quadratic_kappa" in agreement:
        lines.append(f"Quadratic kappa against the readers: {decimal(agreement['quadratic_kappa'])}.")
    for info in (it for it in measurements if f"{it.name}_change" in summary):
        for column in (it for it in info.columns if it.name in summary["measurements"][info.name]["over_time"]):
            if (it := summary[f"{info.name}_change"][column.name])["per_year"]:
                rate = decimal(it["per_year"], 3)
                lines.append(f"{column.meaning}: a change of {rate} a year, in {it['per_year_knees']:,} knees.")
                for it in summary.get("by_group", {}).get("differences", ()):
                    if rate := it.get(f"{info.name}_change", {}).get(column.name, {}).get("per_year"):
                        lines.append(f"  {it['group']} less {it['reference']}: {decimal(rate, 3)} a year.")
    return lines


def cautions(summary: dict[str, Any], measurements: Sequence[MeasurementInfo]) -> list[str]:
    """What a reader of the numbers must know."""
    counts, agreement = summary["counts"], summary.get("agreement", {})
    is_corrected, selected = _is_corrected(summary), counts["read"] - counts["sampled"]
    sample, unresolved = summary["sample"], counts["by_status"].get(UNRESOLVED, 0)
    scale = "the OAI readers' scale"
    if not summary["is_shipped_model"]:
        scale = (
            "the scale of the readers that this model was fitted to (the OAI's, unless it was retrained or calibrated)"
        )
    model, ours = summary.get("model_prevalence"), summary["prevalence"]
    is_off = is_corrected and model and not ours["low"] <= model["value"] <= ours["high"]
    mixed, known = summary["progression"]["mixed_sources"], ", ".join(map(str, summary["model_grades"]))
    no_knee, disputed = counts["films_left_out"]["no_knee_found"], counts["films_left_out"]["disputed"]
    possible = [
        (not summary["is_finished"], "These results are unfinished, so the numbers are of some films only."),
        (summary["shard"][1] > 1, "These results are one shard, so the numbers are of some films only."),
        (
            summary["prevalence_basis"] == "model",
            f"The prevalence is on {scale}, and is unchecked at this site. Its interval leaves out the model's error, "
            "which can be tens of points. Read a random sample with siamgap review --sample 100.",
        ),
        (not ours, "There is no prevalence, since the model gave no knee a probability of OA."),
        (
            counts["sampled"] and not is_corrected,
            f"A random sample of fewer than {FEWEST_READINGS} knees does not correct the prevalence.",
        ),
        (
            is_off,
            "The model alone gives a prevalence outside the readers' interval, so its grades in knees.csv are not on "
            "their scale. siamgap calibrate can fit it to them.",
        ),
        (
            sample["not_drawn_from"],
            f"Knees that the prevalence does not speak for, since too few of them were drawn and read: "
            f"{sample['not_drawn_from']:,}. siamgap review --sample tops the sample up.",
        ),
        (
            sample["table"] == "selected" and not sample["is_census"],
            "The label table has only some of the knees, so it does not correct the prevalence. If they were drawn at "
            "random, add --random-labels.",
        ),
        (
            sample["table"] == "contradicted" and not sample["is_census"],
            "The label table's knees are no random sample: the model's scores of them differ from the others' "
            "(p < 0.001). So it does not correct the prevalence.",
        ),
        (
            unresolved,
            f"Knee-visits whose readers disagree, and which have no grade until it is adjudicated: {unresolved:,}. The "
            "estimates average their readers' answers. Grade them as the reader 'consensus'.",
        ),
        (
            no_knee,
            f"Films on which no knee was found, which may be missed severe knees: {no_knee:,}. "
            "They are in knees.csv, and count as knees once a reader grades them.",
        ),
        (
            disputed,
            f"Films whose image stands under several ids, and which count for none: {disputed:,}. "
            "Say whose each is in a table of files and patients.",
        ),
        (
            counts["split_ids"],
            f"Ids that are several people's, by their issuer, sex, birth date or spelling: {counts['split_ids']:,}.",
        ),
        (
            counts["joined_ids"],
            f"Patient IDs that the label table joins with another as one patient: {counts['joined_ids']:,}. "
            "If they are different people, mend its patient column.",
        ),
        (
            counts["replaced_but_graded"],
            f"Knee-visits that are called replaced, where the model saw no implant: {counts['replaced_but_graded']:,}. "
            "Check that their films are not from before the operation.",
        ),
        (
            "quadratic_kappa" in agreement and agreement["quadratic_kappa"]["value"] <= 0,
            "The readers and the model agree no better than chance. If the grades are from a table, check its columns "
            "and its sides: 1 means right, and 2 left.",
        ),
        (
            counts["side_conflicts"],
            f"Knee-visits whose fibula contradicts the side that is given for them: {counts['side_conflicts']:,}.",
        ),
        (
            counts["unordered"],
            f"Knee-visits that cannot be put in order, and so have no change: {counts['unordered']:,}. "
            "Give their dates.",
        ),
        (
            selected,
            f"Read knee-visits that are in no random sample, and so do not correct the prevalence: {selected:,}.",
        ),
        (
            agreement.get("sample") == "selected",
            "The agreement is of knees that were not drawn at random, so it does not hold for the cohort.",
        ),
        (
            summary["is_calibrated"],
            "The model was calibrated to a site's readers. Its agreement on the knees that it was fitted to is "
            "in-sample and too good; report the cross-validated one in the bundle's card.",
        ),
        (
            counts["doubtful_sides"],
            "Knees that have no side, because a reader's contradicts another knee of that visit or another reader: "
            f"{counts['doubtful_sides']:,}. Their side_source is 'in doubt'; set their sides in siamgap review.",
        ),
        (counts["unmatched_labels"], f"Labels that fit no knee, or several: {counts['unmatched_labels']:,}."),
        (
            mixed,
            f"Knees whose change compares a reader's grade with the model's: {mixed:,}. "
            "The column model_grade_change has the model's at both visits.",
        ),
        (
            replaced := summary["progression"]["replaced"],
            f"Knees that were replaced during follow-up, and whose changes end at the visit before: {replaced:,}.",
        ),
        *_of_changes(summary, measurements),
        (
            without_films := summary.get("by_group", {}).get("without_films"),
            f"Patients or files that the label table puts in a group, and that have no film: {without_films or 0:,}.",
        ),
        (
            without_group := summary.get("by_group", {}).get("without_group"),
            f"Knees that the label table puts in no group: {without_group or 0:,}.",
        ),
        (
            counts["own_patients"],
            f"Files that tell no patient, and count as a patient each: {counts['own_patients']:,}. If some are of one "
            "patient, the intervals are too narrow.",
        ),
        (
            counts["retakes"] > counts["knee_visits"] / 2,
            "Many films count as retakes. If they are of other patients or visits, say so in a table with --labels.",
        ),
        (
            counts["pseudonyms"],
            f"Patients who have a pseudonym because their films are gone: {counts['pseudonyms']:,}.",
        ),
        (
            len(summary["model_grades"]) < 5,
            f"The model knows only the grades {known}, and gives every knee one of them.",
        ),
        (not summary["located"], "Every image was taken for a knee's crop. Nothing checked that they show real knees."),
    ]
    return [text for applies, text in possible if applies]


def _of_changes(summary: dict[str, Any], measurements: Sequence[MeasurementInfo]) -> Iterator[tuple[int, str]]:
    most: Counter[str] = Counter()
    for info in measurements:
        yield (
            mixed := summary["measurements"][info.name]["mixed_versions"],
            f"Knees with a visit whose {info.title.lower()} has no change, because different versions measured their "
            f"visits: {mixed:,}. To measure all alike, grade the films again into a new folder.",
        )
        for it in summary.get(f"{info.name}_change", {}).values():
            most |= Counter(it["left_out"])
    del most[OTHER_VERSION]
    yield len(most), f"Pairs of visits that have no change in some measured value, by cause: {causes_of(most)}."


def _is_corrected(summary: dict[str, Any]) -> bool:
    return summary["prevalence_basis"] == "readings"
