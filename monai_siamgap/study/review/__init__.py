"""``siamgap review``: the report as a reading station in the browser."""
