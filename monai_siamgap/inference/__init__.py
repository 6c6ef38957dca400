"""Grading knees, explaining the grades, and writing them down."""
