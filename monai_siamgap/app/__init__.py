"""``siamgap review``: the report as a page on which readers grade knees."""
