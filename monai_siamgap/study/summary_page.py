"""``summary.html``: one page that stands alone, with its figures beside it as SVG files too."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from monai_siamgap.files import atomic
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.study.charts import draw_charts
from monai_siamgap.study.wording import causes_of, decimal, left_out_of, percent, points, without_grade


def write_page(summary: dict[str, Any], measurements: Sequence[MeasurementInfo], folder: Path) -> None:
    """Write the page and its figures from the content of ``summary.json``."""
    charts = draw_charts(summary, measurements)
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"percent": percent, "decimal": decimal, "n": "{:,}".format}
    templates.filters |= {
        "left_out": left_out_of,
        "without_grade": without_grade,
        "points": points,
        "causes": causes_of,
    }
    inline = {name: svg[svg.index("<svg") :] for name, svg in charts.items()}
    changes = [(info, summary[f"{info.name}_change"]) for info in measurements if f"{info.name}_change" in summary]
    page = templates.get_template("summary.html").render(
        summary, charts=inline, infos=measurements, changes=changes, names=KL_NAMES
    )
    for name, text in ({f"{name}.svg": svg for name, svg in charts.items()} | {"summary.html": page}).items():
        with atomic(folder / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace")
