"""Color constants."""

# The luma coefficients of ITU-R BT.601.
GRAYSCALE_WEIGHTS = (0.299, 0.587, 0.114)
