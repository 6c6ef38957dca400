"""``siamgap predict`` and ``siamgap merge``: files and folders in, a results folder out."""
