"""The text that the value of a study's axis adds to names and titles."""

from typing import Any


def describe_factor(axis: str, value: Any) -> tuple[str, str]:
    """Return the text for a run's name and the text for its title."""
    if axis == "train_fraction":
        return f"train{value * 100:g}", f"{value * 100:g}% of training images"
    if axis == "field_fraction":
        return f"field{value * 100:g}", f"{value * 100:g}% field"
    if axis == "shots":
        return f"{value}shot", f"{value}-shot"
    return (f"{value}px", f"{value} px") if axis == "image_size" else (value, value)
