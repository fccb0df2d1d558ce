"""The registry of recipes, and the settings that follow from a recipe's name."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..config import Locations, Settings, given, parse
from ..engine.recipe import Recipe
from ..engine.validation import SCORES
from ..errors import GoudaError, refuse
from ..registry import Registry

RECIPES: Registry[type[Recipe]] = Registry("recipes", "recipe")
DEFAULT = "fast"


def parse_settings(values: Any, name: str = "gouda", recipe: type[Recipe] | None = None) -> Settings:
    """The settings of the recipe that the values name, or of the given class."""
    values = {"recipe": DEFAULT, **given(values, name)}
    if recipe is None:
        values["recipe"] = str(values["recipe"]).strip()
        recipe = RECIPES[values["recipe"]]
    elif values["recipe"] not in RECIPES or RECIPES[values["recipe"]] is not recipe:
        values["recipe"] = f"{recipe.__module__}.{recipe.__qualname__}"

    unknown = [key for key in values if key not in recipe.Settings.model_fields]
    elsewhere = {key: owners for key in unknown if (owners := _recipes_with(key))}
    for key, owners in elsewhere.items():
        # A config that lists every default of one recipe may still be switched to another.
        if not any(_is_default(RECIPES[owner].Settings, key, values[key]) for owner in owners):
            raise GoudaError(
                f'{name}.{key} would have no effect under "recipe: {values["recipe"]}". '
                f'Remove it, or set "recipe: {owners[-1]}".'
            )
    settings = parse(recipe.Settings, {key: values[key] for key in values if key not in elsewhere}, name)
    for score in filter(None, (*settings.scores, settings.select_by)):
        SCORES[score]  # It raises for an unknown name.
    return settings


def parse_block(values: Any, name: str = "gouda") -> tuple[Settings, Locations]:
    """A whole `gouda` block, with the faults of both halves named together."""
    values = given(values, name)
    places = {key: values[key] for key in values if key in Locations.model_fields}
    faults = []
    try:
        locations = parse(Locations, places, name)
    except GoudaError as fault:
        faults.append(str(fault))
    try:
        settings = parse_settings({key: values[key] for key in values if key not in places}, name)
    except GoudaError as fault:
        faults.append(str(fault))
    refuse(faults)
    return settings, locations


def _recipes_with(key: str) -> list[str]:
    return [name for name, recipe in RECIPES.items() if key in recipe.Settings.model_fields]


def _is_default(model: type[Settings], key: str, value: Any) -> bool:
    with suppress(GoudaError):
        return getattr(parse(model, {key: value}), key) == model.model_fields[key].default
    return False
