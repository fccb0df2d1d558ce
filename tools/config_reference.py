"""Rewrite the tables in docs/config.md from the code: python -m tools.config_reference"""

from __future__ import annotations

import json
import re
from pathlib import Path

from pydantic.fields import FieldInfo

from opengait_gouda.body_shape.config import BodyShapeBlock, NovelViewBlock
from opengait_gouda.config import Locations, Settings
from opengait_gouda.recipes import DEFAULT, RECIPES

PAGE = Path(__file__).parents[1] / "docs/config.md"
Fields = dict[str, FieldInfo]


def sections() -> dict[str, Fields]:
    """By heading. A recipe's table has the keys that it adds, and those whose default it changes."""
    shared = dict(Settings.model_fields)
    recipe = FieldInfo(default=DEFAULT, description=f"{', '.join(sorted(RECIPES))}, or one that a package adds.")
    found = {"gouda": {**Locations.model_fields, **shared, "recipe": recipe}}
    for name, kind in RECIPES.items():
        fields = kind.Settings.model_fields
        found[f"recipe: {name}"] = {
            key: field for key, field in fields.items() if key not in shared or field.default != shared[key].default
        }
    return {**found, "body_shape": BodyShapeBlock.model_fields, "novel_view": NovelViewBlock.model_fields}


def table(fields: Fields) -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    rows += [f"| `{key}` | {_default(field)} | {field.description} |" for key, field in fields.items()]
    return "\n".join(rows) + "\n"


def current(page: str) -> str:
    for heading, fields in sections().items():
        page = re.sub(rf"(## {heading}\n\n)(\|.*\n)+", lambda found: found[1] + table(fields), page)  # noqa: B023
    return page


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, ()) else "`" + json.dumps(field.default).strip('"') + "`"


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text()))
