"""Self-contained HTML pages, in which pictures are data URLs and users' text stays text."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..files import write_atomic


def write_page(path: Path, template: str, **values: Any) -> Path:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Only a command that writes a page should wait.

    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(figure=_figure_url, silhouette=_silhouette_url, png=_png_url)
    write_atomic(path, environment.get_template(template).render(**values))
    return path


def _figure_url(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return _png_url(buffer.getvalue())


def _silhouette_url(frame: Any) -> str:
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(frame)).save(buffer, format="png")
    return _png_url(buffer.getvalue())


def _png_url(content: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(content).decode()
