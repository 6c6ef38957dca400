"""``siamgap learn``: a user's own findings, from the grader's frozen features."""
