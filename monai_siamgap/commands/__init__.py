"""One module for each command: its docstring is its help, and it has ``add_arguments`` and ``run``.

``run`` imports what it needs, so that ``siamgap --help`` answers at once.
"""

COULD_NOT_RUN, SOME_REFUSED, INTERRUPTED = 1, 3, 130
