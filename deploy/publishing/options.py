"""The options of install.sh, as a hook's Args hold them."""

from __future__ import annotations

from typing import Any

from . import Refusal

# These were about one release, and must not outlive it.
FOR_ONE_RELEASE = ("source", "sha256", "allow-downgrade")


class Options:
    """Whatever it is not told to change stays, even an option that was added by hand."""

    def __init__(self, arguments: Any) -> None:
        if not isinstance(arguments, list):
            raise Refusal("the Args of headwatch's hook must be a list")
        self.values: dict[str, str] = {}
        self.defaults: list[str] = []
        pairs: list[list[str]] = []
        for word in map(str, arguments):
            if word.startswith("--"):
                pairs.append(list(word[2:].partition("=")[::2]))
            elif pairs and not pairs[-1][1]:
                pairs[-1][1] = word
            else:
                raise Refusal(f"the Args of headwatch's hook have a stray {word!r}")
        for name, value in pairs:
            if name == "unset":
                self.unset(value)
            elif name not in FOR_ONE_RELEASE:
                self.set(name, value)

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str) -> str:
        return self.values.get(name, "")

    def set(self, name: str, value: str = "") -> None:
        self.values[name] = value
        self.defaults = [other for other in self.defaults if other != name]

    def drop(self, name: str) -> None:
        self.values.pop(name, None)

    def unset(self, name: str) -> None:
        """The head remembers its options too, so it has to be told."""
        self.drop(name)
        if name not in self.defaults:
            self.defaults.append(name)

    def arguments(self) -> list[str]:
        pairs = [*self.values.items(), *(("unset", name) for name in self.defaults)]
        return [word for name, value in pairs for word in (f"--{name}", value) if word]
