"""The GPU kit: `build` writes it, and `run` is the script that travels in it."""
