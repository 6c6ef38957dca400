"""What the user has chosen on the page and made with it. It is kept in the results folder, so a kill loses nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from monai_siamgap.errors import UserError
from monai_siamgap.files import write_json
from monai_siamgap.results.layout import STUDY

_FILE = "choices.json"


class TableOptions(BaseModel):
    """The values of ``--column``, ``--project``, ``--random-labels`` and ``--by``."""

    columns: list[str] = []
    project: str = ""
    random_labels: bool = False
    by: str = ""


class Table(BaseModel):
    """A label table.

    Attributes:
        file, name: in the study's folder, and as it was uploaded.
        roles, rows, error, notes: what came of reading it with the ``options``.
    """

    file: str
    name: str
    headers: list[str]
    options: TableOptions = TableOptions()
    roles: dict[str, list[str]] = {}
    rows: int = 0
    error: str = ""
    notes: list[str] = []


class Product(BaseModel):
    """A summary or a bundle.

    Attributes:
        folder: in the study's folder.
        made_from: a hash of the results, the readings and the table, by which it is known to be up to date.
        notes: the command's warnings.
        applied, metrics: of a bundle, whether it has a map to the readers, and each metric before and after.
    """

    folder: str
    made_from: str
    notes: list[str] = []
    applied: bool = False
    metrics: list[tuple[str, str, str]] = []


class Choices(BaseModel):
    """``samples`` has the size of each reader's blind sample, and None for one who has chosen to see the grades."""

    samples: dict[str, int | None] = {}
    table: Table | None = None
    summary: Product | None = None
    bundle: Product | None = None


def read_choices(results: Path) -> Choices:
    """Those of a results folder, which may have none."""
    path = results / STUDY / _FILE
    try:
        return Choices.model_validate_json(path.read_bytes()) if path.is_file() else Choices()
    except ValidationError as error:
        raise UserError(f"{path} is not as siamgap open wrote it; restore it, or delete it and choose again") from error


@contextmanager
def changing_choices(results: Path) -> Iterator[Choices]:
    """The choices, which are on disk at the block's end. Other readers' commands wait meanwhile."""
    (results / STUDY).mkdir(parents=True, exist_ok=True)
    with FileLock(results / STUDY / ".lock"):
        yield (choices := read_choices(results))
        write_json(results / STUDY / _FILE, choices.model_dump())
