"""The GPU kit: `build` writes it, `run` is its script, and the rest travels with that."""
