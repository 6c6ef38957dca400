"""What this release stores, and the bundle that it comes with."""

from pathlib import Path

FORMAT = 3
"""The version of what this package stores: trained bundles, checkpoints, runs and results folders."""

_PACKAGE = Path(__file__).parent
# A wheel carries the bundle inside the package; a checkout has it beside.
INSTALLED = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent / "bundle"
