"""Random race-free loop nests, judged by `heddle check`."""
