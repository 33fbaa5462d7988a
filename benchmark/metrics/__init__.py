"""Classification metrics, calibration and statistical tests, on NumPy and SciPy."""
