"""Public functions as methods of the objects that they take."""

from typing import Any

import gpucyto


class PublicFunction:
    """A function is built on the class of its first argument, so the class finds it only when it is used."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return getattr(gpucyto, self.name).__get__(instance, owner)
