"""The recipes, by name. Importing a recipe's file registers it."""

from . import fast, instant, paper
from .names import DEFAULT, RECIPES, parse_block, parse_settings

__all__ = ["DEFAULT", "RECIPES", "fast", "instant", "paper", "parse_block", "parse_settings"]
