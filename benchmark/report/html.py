"""Renders report.html, a self-contained page."""

import io
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from ..analysis.misclassifications import find_confident_errors
from ..analysis.protocol import find_recipe_differences
from ..analysis.results import StudyResults, VariantResult
from ..data.decoding import Pixels
from ..storage.serialization import Arrays
from ..utils.concurrency import map_in_threads
from ..utils.filesystem import write_text
from .captions import format_study_caption
from .conclusions import build_conclusions, describe_method
from .evaluation import EVALUATION_METHOD
from .figures.image_grids import index_thumbnails
from .figures.per_class import get_confusion_figure_name
from .figures.style import COLUMN_WIDTH
from .tables.rendering import Table

_CSS_PIXELS_PER_INCH = 140
_MAX_WEBP_SIZE = (16383, 16383)


class EmbeddedFigure(NamedTuple):
    caption: str
    data_uri: str
    width: int
    fits_column: bool


class Misclassification(NamedTuple):
    path: str
    true_class: str
    predicted_class: str
    confidence: float
    data_uri: str | None


def write_html_report(
    results: StudyResults, tables: dict[str, Table], captions: dict[str, str], thumbnails: Arrays
) -> None:
    """Write the page. `captions` has one item for each saved figure to embed, keyed by the figure's name."""
    directory, images = results.store.figures_directory, index_thumbnails(thumbnails)
    figures = map_in_threads(lambda name: embed_figure(directory / f"{name}.png", captions[name]), captions)
    page = render_template(
        "page.html.jinja",
        results=results,
        conclusions=build_conclusions(results),
        method=EVALUATION_METHOD if results.evaluation else describe_method(results),
        study_caption=format_study_caption(results),
        recipe=asdict(results.study.settings.recipe),
        recipe_differences=[(item.title, find_recipe_differences(results, item)) for item in results.variants],
        tables=tables,
        figures=dict(zip(captions, figures, strict=True)),
        error_sections=[
            (variant, get_confusion_figure_name(variant), _list_misclassifications(results, variant, images))
            for variant in results.finished_variants
        ],
    )
    write_text(results.store.report_path, page)


def render_template(name: str, **values: object) -> str:
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template(name).render(**values)


def _encode_data_uri(image: Image.Image) -> str:
    image.convert("RGB").save(content := io.BytesIO(), "WEBP", quality=85, method=1)
    return f"data:image/webp;base64,{b64encode(content.getvalue()).decode()}"


def embed_figure(path: Path, caption: str) -> EmbeddedFigure:
    with Image.open(path) as image:
        inches = round(image.width / image.info["dpi"][0], 1)
        image.thumbnail(_MAX_WEBP_SIZE)
        return EmbeddedFigure(
            caption, _encode_data_uri(image), round(inches * _CSS_PIXELS_PER_INCH), inches <= COLUMN_WIDTH
        )


def _list_misclassifications(
    results: StudyResults, variant: VariantResult, images: Mapping[str, Pixels]
) -> list[Misclassification]:
    seed = variant.seeds[0]
    return [
        Misclassification(
            path := str(results.images.paths[index]),
            results.classes[results.labels[index]],
            results.classes[seed.predictions[index]],
            seed.confidences[index],
            _encode_data_uri(Image.fromarray(images[path])) if path in images else None,
        )
        for index in find_confident_errors(results, variant)
    ]
