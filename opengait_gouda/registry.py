"""Components chosen by name in YAML, from this package or from another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, distributions
from typing import Any, TypeVar

from .errors import GoudaError, nearest

T = TypeVar("T")
Component = TypeVar("Component")


class Registry(Mapping[str, T]):
    """Another package adds a component with an entry point in the group `opengait_gouda.<group>`."""

    def __init__(self, group: str, noun: str) -> None:
        self.group = f"opengait_gouda.{group}"
        self.noun = noun
        self._registered: dict[str, Any] = {}

    def register(self, name: str) -> Callable[[Component], Component]:
        """A decorator that adds a component under this name."""

        def add(component: Component) -> Component:
            self._registered[name] = component
            return component

        return add

    def __getitem__(self, name: str) -> T:
        if name not in self:
            choices = ", ".join(self)
            guess = nearest(str(name), self)
            raise GoudaError(f'"{name}" is not a {self.noun}. Choose from {choices}. Did you mean "{guess}"?')
        if name not in self._registered:
            self._registered[name] = self._entry_points[name].load()
        return self._registered[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._registered or name in self._entry_points)

    def __iter__(self) -> Iterator[str]:
        return iter({**self._registered, **self._entry_points})

    def __len__(self) -> int:
        return len({*self})

    @cached_property
    def _entry_points(self) -> dict[str, EntryPoint]:
        offered = (point for package in distributions() for point in package.entry_points)
        return {point.name: point for point in offered if point.group == self.group}
