"""Builds a command line, so that Python gets the program's own checks and messages."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from seqplan import _toml, _worker
from seqplan._core import InputError

File: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, Any]
Scenario: TypeAlias = File | Settings


class Request:
    def __init__(self, command: str, overrides: Settings | None, **flags: object) -> None:
        self.command = command
        self._flags: list[str] = []
        self._operands: list[str] = []
        self._texts: dict[str, str] = {}
        if overrides is not None and not hasattr(overrides, "items"):
            raise TypeError(f"overrides are a dict, not {type(overrides).__name__}")
        for key, value in _toml.flattened({} if overrides is None else overrides).items():
            self.add_flags(set=f"{key}={_toml.literal(key, value)}")
        self.add_flags(**flags)

    def add_flags(self, **flags: object) -> None:
        for name, value in flags.items():
            if value is not None and value is not False:
                self._flags += [_flag(name), os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)]

    def add_switches(self, **switches: object) -> None:
        self._flags += [_flag(name) for name, is_on in switches.items() if is_on]

    def add_file(self, path: File) -> None:
        self._operands.append(os.fsdecode(path))

    def add_scenario(self, scenario: Scenario, name: str = "scenario") -> None:
        if isinstance(scenario, Mapping):
            self._texts[name] = _toml.document(scenario)
            self._operands.append(name)
        elif isinstance(scenario, str | os.PathLike):
            self.add_file(scenario)
        else:
            raise TypeError(f"a scenario is a path or a dict, not {type(scenario).__name__}")

    def send(self, for_people: bool) -> list[str]:
        """Returns the JSON, and if it is for people, the text and the page."""
        words = [self.command, *self._flags, "--format", "text" if for_people else "json", "--", *self._operands]
        for word in words:
            if "\0" in word:
                raise InputError(f"{word!r} holds a null character")
        try:
            outputs = _worker.run([os.fsencode(word) for word in words], self._texts, for_people)
        except InputError as error:
            raise InputError(self._without_line_numbers(str(error))) from None
        return [output.decode(errors="replace") for output in outputs[: 3 if for_people else 1]]

    def _without_line_numbers(self, message: str) -> str:
        """A dict has no lines."""
        for name in self._texts:
            message = re.sub(rf"({re.escape(name)}):\d+:", r"\1:", message)
        return message


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")
