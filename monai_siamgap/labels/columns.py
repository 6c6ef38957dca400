"""Which column of a label table means what: by the user's word, or by a header that can mean nothing else."""

import re
from collections.abc import Iterable, Mapping, Sequence

from monai_siamgap.errors import UserError
from monai_siamgap.labels.readers import ADJUDICATOR, reader_key

GRADE_ROLES = ("grade", "grade_right", "grade_left", "consensus")
ROLES = (*GRADE_ROLES, "file", "patient", "side", "reader", "date", "visit", "accession", "split", "project", "barcode")
GROUP = "group"
"""The role of the column of ``--by``, which may have another role too."""
FINDING_ROLES = ("medial", "lateral", "finding")
"""Those of ``siamgap learn``, which take the place of the grade's."""

Named = Mapping[str, Sequence[str]]
"""The headers that the user gave for each role. None for a role means that the table does not have it."""
Roles = dict[str, list[int]]
"""The places of each role's columns. Only ``grade`` can have several, which are then a reader's each."""

_KL = r"(v\d\d)?xrkl|kl(grade|score|g)?|kellgrenlawrence(grade|score)?"
_GRADE = f"({_KL}|grade)"
_READER = "(reader|rater|observer|grader|annotator|radiologist|expert|doctor)"
_FILM = "(study|exam(ination)?|xray|xr|film|image|imaging|radiograph[y]?|acquisition|acquired|scan|taken|performed)"
_DATE = "(date(time)?|dt)"
_DATE_FORMAT = re.compile(r"(yy+mm+dd|(ddmm+|mmdd)yy+)$")
_READERS_GRADE = rf"{_GRADE}?{_READER}(\d+|[a-h]){_GRADE}?"
_AGREED = f"({ADJUDICATOR})"

# Headers are compared in lower case, without spaces or punctuation. Of two that fit, the earlier pattern wins.
_OF_ANY_TABLE = {
    "file": ["file(name|path)?", "(image|img|film)(file|name|path)?", "path"],
    "grade": [_KL, "grade"],
    "patient": ["(patient|participant|subject)(id|no|number)?|srcsubjectid", "mrn|medicalrecord(no|number)"],
    "side": ["(knee)?side|laterality", "knee|leg|limb"],
    "split": ["split", "subset|partition|set"],
}
# In a dataset's own table a label is what is trained on, and an id that is taken for a patient can do no harm.
_OF_CROPS = _OF_ANY_TABLE | {"grade": [_KL, "grade", "label"], "patient": [*_OF_ANY_TABLE["patient"], "id"]}
_OF_FILMS = _OF_ANY_TABLE | {
    "grade_right": [f"{_GRADE}(right|rt)(knee)?|(right|rt)(knee)?{_GRADE}"],
    "grade_left": [f"{_GRADE}(left|lt)(knee)?|(left|lt)(knee)?{_GRADE}"],
    "consensus": [f"{_GRADE}{_AGREED}|{_AGREED}{_GRADE}"],
    "reader": [f"{_READER}(id|name|no|number|initials)?|(read|graded)by"],
    "date": [
        f"(knee)?{_FILM}+{_DATE}|{_DATE}(of)?(the)?{_FILM}+|(aufnahme|untersuchungs)datum",
        f"(series|content|visit){_DATE}|dateofvisit",
        f"{_DATE}|datum",
    ],
    "visit": ["(study)?(visit|timepoint)(id|no|number|name|label|code|month)?"],
    "accession": ["accession(id|no|nr|num|number)?|acc(no|nr|num|number)"],
    "project": ["readprj"],
    "barcode": [r"(v\d\d)?barcdbu|barcode"],
}


def named_columns(options: Iterable[str], finding: str = "") -> Named:
    """From the values of ``--column``, each ``ROLE=HEADER``. A finding's roles also go by their usual headers."""
    named: dict[str, list[str]] = {}
    roles = (*FINDING_ROLES, *ROLES[len(GRADE_ROLES) :]) if finding else ROLES
    usual = {header.lower(): role for role, header in _finding_headers(finding).items()}
    for option in options:
        role, equals, header = (it.strip() for it in option.partition("="))
        if not equals or (role := usual.get(role.lower(), role.lower())) not in roles:
            raise UserError(f"write --column as ROLE=HEADER, not {option!r}; the roles are {', '.join(roles)}")
        named.setdefault(role, []).extend([header] if header else [])
        if role != "grade" and len(named[role]) > 1:
            raise UserError(f"--column {role} is given twice; only grade can have a column for each reader")
    if len(headers := [it.casefold() for given in named.values() for it in given]) > len(set(headers)):
        raise UserError("--column gives one header twice")
    return named | {role: [] for role in GRADE_ROLES if finding}


def places_of_header(header: Sequence[str], name: str) -> list[int]:
    """The columns of a name that the user typed."""
    return [place for place, cell in enumerate(header) if reader_key(cell) == reader_key(name)]


def find_roles(header: Sequence[str], named: Named, of_films: bool, finding: str = "") -> Roles:
    """Every column that could have a role. :func:`require_certain` says whether they leave any doubt."""
    roles = {role: [at for name in names for at in places_of_header(header, name)] for role, names in named.items()}
    taken = {place for role, places in roles.items() for place in places if role != GROUP}
    names = {place: _plain(cell) for place, cell in enumerate(header) if place not in taken}

    def first_that_fits(*patterns: str) -> list[int]:
        found = ([place for place, name in names.items() if re.fullmatch(it, name)] for it in patterns)
        return next(filter(None, found), [])

    for role, usual in _finding_headers(finding).items():
        if role not in named:
            roles[role] = first_that_fits(re.escape(_plain(usual)))
    has_named_grades = not named.keys().isdisjoint(GRADE_ROLES[:3])
    for role, patterns in (_OF_FILMS if of_films else _OF_CROPS).items():
        if role not in named and not (has_named_grades and role in GRADE_ROLES[:3]):
            roles[role] = first_that_fits(*patterns)
    if of_films:
        if not has_named_grades:
            roles["grade"] += first_that_fits(_READERS_GRADE)
        if "patient" not in named and not roles["file"]:  # beside a file, an id may only number the rows
            roles["patient"] = roles["patient"] or first_that_fits("id")
        if "consensus" not in named:
            roles["consensus"] = roles["consensus"] or first_that_fits(_AGREED)
    return {role: places for role, places in roles.items() if places}


def require_certain(roles: Roles, header: Sequence[str], named: Named) -> None:
    """Refuse a table in which several columns could have one role, and say how to settle it."""
    for role, places in roles.items():
        are_readers = role == "grade" and all(re.fullmatch(_READERS_GRADE, _plain(header[it])) for it in places)
        names = [header[it].strip() for it in places]
        if len(set(map(reader_key, names))) < len(names):
            raise UserError(f"two columns are headed {names[-1]!r}; give each a header of its own")
        if len(places) > 1 and role not in named and not are_readers:
            advice = ", once for each reader; an agreed grade's role is consensus" if role == "grade" else ""
            raise UserError(f"{_listed(names)} could each be the {role}; name it with --column {role}=HEADER{advice}")
    grade, agreed = ([header[it].strip() for it in roles.get(role, ())] for role in ("grade", "consensus"))
    is_bare = agreed and "consensus" not in named and re.fullmatch(_AGREED, _plain(agreed[0]))
    if is_bare and len(grade) == 1 and re.fullmatch(_GRADE, _plain(grade[0])):
        raise UserError(
            f"beside {grade[0]!r}, {agreed[0]!r} may be the agreed grade or only a flag; "
            "add --column consensus=HEADER if it is the grade, and --column consensus= if not"
        )
    sided = [roles[it][0] for it in ("grade_right", "grade_left") if it in roles]
    if sided and (others := [at for role in ("grade", "consensus", "side") for at in roles.get(role, ())]):
        raise UserError(
            f"{_listed(header[it] for it in sided + others)} do not go together; name the grades with --column "
            "grade=HEADER, or with --column grade_right=HEADER and grade_left=HEADER and switch the others off, "
            "as in --column side="
        )


def mentions_grades(name: str) -> bool:
    """Whether a header that has no role may still be that of some grades."""
    words = " ".join(re.findall(r"[^\W\d_]+", name.lower()))
    return bool(re.search(rf"\b(kl|xrkl|grades?|kellgren|label|{_READER})|^r$", words))


def _finding_headers(finding: str) -> dict[str, str]:
    return (
        dict(zip(FINDING_ROLES, (f"{finding}_medial", f"{finding}_lateral", finding), strict=True)) if finding else {}
    )


def _plain(header: str) -> str:
    return _DATE_FORMAT.sub("", re.sub(r"[\W_]", "", header.lower()))


def _listed(names: Iterable[str]) -> str:
    return " and ".join(repr(name.strip()) for name in names)
