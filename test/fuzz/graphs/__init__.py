"""Random linalg graphs, whose expected values come from NumPy."""
