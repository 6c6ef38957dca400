"""``siamgap calibrate``: fitting a model to a site's readers."""
