"""``siamgap serve``: films in by C-STORE or HTTP, results out to a PACS, and a results folder in between.

    receiver ─┐
              ├→ inbox ─→ worker ─→ store ─→ outbox ─→ sender
    web ──────┘

Each step puts its work on disk before the step before it lets go, so the process may end at any moment. The inbox,
the outbox and the index are tables of one SQLite database, beside plain files.
"""
