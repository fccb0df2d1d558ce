"""Rewrite the tables in docs/config.md from the code: python -m tools.config_reference"""

from __future__ import annotations

import json
import re
from pathlib import Path

from opengait_gouda.body_shape.config import BodyShapeBlock, NovelViewBlock
from opengait_gouda.config import FAST, Block, GoudaBlock

PAGE = Path(__file__).parents[1] / "docs/config.md"
BLOCKS = {"gouda": GoudaBlock, "body_shape": BodyShapeBlock, "novel_view": NovelViewBlock}


def table(block: type[Block]) -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in sorted(block.model_fields.items(), key=lambda item: not item[1].is_required()):
        default = "required" if field.is_required() else "" if field.default is None else _shown(field.default)
        fast = f"; fast: {_shown(FAST[key])}" if block is GoudaBlock and key in FAST else ""
        rows.append(f"| `{key}` | {default}{fast} | {field.description} |")
    return "\n".join(rows) + "\n"


def current(page: str) -> str:
    for name, block in BLOCKS.items():
        page = re.sub(rf"(## {name}\n\n)(\|.*\n)*", rf"\g<1>{table(block)}", page)
    return page


def _shown(value: object) -> str:
    return "`" + json.dumps(value).strip('"') + "`"


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text()))
