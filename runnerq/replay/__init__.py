"""Replaying workflows in flight against other code, with no effect, to see what it would do.

`check` feeds each `recording` to a `rehearsal`, which runs on a `stage` that a handler cannot bring
down. The worker's own journal and context run it, watched by `journal` and `context`, over a
`stand_in` for storage. `findings` says what the trail that it leaves means.
"""
