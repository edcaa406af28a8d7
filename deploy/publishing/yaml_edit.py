"""Gives a YAML document new values, and leaves the rest of its text as it was.

A library that loads and dumps would lay the whole file out afresh. So this takes each value's place
from PyYAML, which is ParallelCluster's own parser, and changes the text there.
"""

from __future__ import annotations

import json
import re
import textwrap
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, SequenceNode

from . import Refusal

LARGEST = 1 << 20


class Alias(Node):
    """An alias where it stands. Its value is the node that it names."""


class Composer(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        marks = event.start_mark, event.end_mark
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            return Alias("", node, *marks)
        if isinstance(node, MappingNode):
            refuse_odd_keys(node)
        return node


def refuse_odd_keys(mapping: MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if str(key.value) in seen or key.value == "<<":
            what = "merge key" if key.value == "<<" else f"second {key.value}"
            raise yaml.YAMLError(
                f"line {key.start_mark.line + 1} has a {what}, which ParallelCluster refuses"
            )
        seen.add(str(key.value))


class Document:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            raw = file.read(LARGEST + 1)
        if len(raw) > LARGEST:
            raise Refusal(f"{path} is larger than 1 MiB")
        try:
            text = raw.decode(yaml.reader.Reader(raw).encoding).lstrip("\ufeff")
            text = text.replace("\r\n", "\n").replace("\r", "\n")
            self.text = text if text.endswith("\n") else text + "\n"
            self.root = yaml.compose(self.text, Composer)
            self.data = yaml.safe_load(self.text)
        except (yaml.YAMLError, ValueError) as error:
            raise Refusal(f"{path} is not valid YAML in UTF-8: {error}") from None

    def changed_to(self, data: Any) -> str:
        editor = Editor(self.text)
        editor.change(self.root, self.data, data)
        text = editor.result()
        try:
            if yaml.safe_load(text) == data:
                return text
        except yaml.YAMLError:
            pass
        raise Refusal(
            "this config's layout cannot be edited safely; write HeadNode in plain block style"
        )


class Editor:
    """Collects replacements of spans of the text. It visits values in the text's order."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.edits: list[tuple[int, int, str]] = []

    def result(self) -> str:
        pieces, done = [], 0
        for start, end, new in sorted(self.edits, key=lambda edit: edit[0]):
            pieces += [self.text[done:start], new]
            done = end
        return "".join(pieces) + self.text[done:]

    def change(self, node: Any, old: Any, new: Any) -> None:
        if isinstance(node, MappingNode) and isinstance(new, dict) and new:
            self.change_mapping(node, old, new)
        elif isinstance(node, SequenceNode) and isinstance(new, list) and new:
            self.change_sequence(node, old, new)
        # An alias must not follow a change to what it names: the queues may share the head's hooks.
        elif old != new or (isinstance(node, Alias) and self.is_edited(node.value)):
            self.replace(node, new)

    def change_mapping(self, node: Any, old: Any, new: Any) -> None:
        entries = dict(zip(old, node.value))
        added = {name: value for name, value in new.items() if name not in old}
        gone = [entries[name][0] for name in old if name not in new]
        if node.flow_style and (gone or not old):
            return self.replace(node, new)
        if gone and self.is_wrapped(old, added):
            return self.wrap(node, added)
        if not all(self.begins_its_line(key) for key in gone):
            return self.replace(node, new)
        for name, (key, value) in entries.items():
            if name not in new:
                self.delete_lines(start_of(key), value)
            elif old[name] != new[name] and self.is_rewritten(node, value, new[name]):
                column = key.start_mark.column
                lines = block({name: new[name]}, column).strip()
                self.edits.append((start_of(key), end_of(value), lines))
            else:
                self.change(value, old[name], new[name])
        if added:
            self.append(node, added, node.value[0][0].start_mark.column)

    def change_sequence(self, node: Any, old: Any, new: Any) -> None:
        if is_flow(node) and (len(old) != len(new) or isinstance(new[0], str)):
            if old != new or any(isinstance(item, Alias) for item in node.value):
                self.replace(node, new)
            return
        surplus, wanted = len(old) - len(new), list(new)
        for item, value in zip(node.value, old):
            if surplus > 0 and (not wanted or value != wanted[0]):
                surplus -= 1
                self.delete_lines(self.dash_of(item), item)
            else:
                self.change(item, value, wanted.pop(0))
        if wanted:
            dash = self.dash_of(node.value[0])
            self.append(node, wanted, dash - self.line_start(dash))

    @staticmethod
    def is_rewritten(parent: Any, node: Any, new: Any) -> bool:
        """Whether a value in a block is better written afresh, with its key."""
        if parent.flow_style:
            return False
        if not node.value:
            return True
        if isinstance(new, list):
            return not is_flow(node) and all(isinstance(item, str) for item in new)
        return isinstance(new, dict) and not isinstance(node, MappingNode)

    @staticmethod
    def is_wrapped(old: Any, added: Any) -> bool:
        """Whether the mapping has become the first item of a list, as a hook does in a Sequence."""
        values = list(added.values())
        return (
            len(values) == 1 and isinstance(values[0], list) and values[0][:1] == [old]
        )

    def wrap(self, node: Any, new: Any) -> None:
        ((name, items),) = new.items()
        first = node.value[0][0]
        start, end = start_of(first), self.line_end(end_of(node))
        column = first.start_mark.column
        lines = textwrap.indent(self.text[start:end], "    ").lstrip()
        head = f"{name}:\n{' ' * column}  - "
        self.edits.append((start, end, head + lines + block(items[1:], column + 2)))

    def append(self, node: Any, values: Any, column: int) -> None:
        if node.flow_style:
            at, text = end_of(node.value[-1][1]), ", " + flow(values)[1:-1]
        else:
            at, text = self.line_end(end_of(node)), block(values, column)
        self.edits.append((at, at, text))

    def replace(self, node: Any, new: Any) -> None:
        start = start_of(node)
        is_quoted = self.text[start] in "\"'"
        self.edits.append(
            (start, end_of(node), flow(new) if is_quoted else inline(new))
        )

    def delete_lines(self, start: int, last: Any) -> None:
        self.edits.append((self.line_start(start), self.line_end(end_of(last)), ""))

    def is_edited(self, node: Any) -> bool:
        first, last = start_of(node), self.line_end(end_of(node))
        return any(start <= last and end > first for start, end, _ in self.edits)

    def begins_its_line(self, node: Any) -> bool:
        return not self.text[self.line_start(start_of(node)) : start_of(node)].strip()

    def dash_of(self, item: Any) -> int:
        end = start_of(item)
        while True:
            start = self.line_start(end)
            line = self.text[start:end]
            if line.lstrip().startswith("-") or start == 0:
                return end - len(line.lstrip())
            end = start - 1

    def line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def line_end(self, end: int) -> int:
        return self.text.index("\n", end - 1) + 1


def is_flow(node: Any) -> bool:
    return bool(getattr(node, "flow_style", False))


def start_of(node: Any) -> int:
    return int(node.start_mark.index)


def end_of(node: Any) -> int:
    """PyYAML ends a block after the comments that follow it, which belong to what comes next."""
    if isinstance(node, (MappingNode, SequenceNode)) and not node.flow_style:
        last = node.value[-1]
        return end_of(last[1] if isinstance(node, MappingNode) else last)
    return int(node.end_mark.index)


def flow(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def inline(value: Any) -> str:
    """Names and URLs go without quotes, unless they would then read as something else."""
    is_word = isinstance(value, str) and re.fullmatch(r"\w[\w:/.*+-]*[\w*]", value)
    return str(value) if is_word and yaml.safe_load(value) == value else flow(value)


def block(value: Any, column: int) -> str:
    """Lines for a mapping's entries or a list's items. A list of strings stays on one line."""
    margin = " " * column
    if isinstance(value, list):
        return "".join(
            f"{margin}- {block(item, column + 2).lstrip()}" for item in value
        )
    if not isinstance(value, dict):
        return f"{margin}{inline(value)}\n"
    lines = ""
    for name, member in value.items():
        if member and (
            isinstance(member, dict)
            or (isinstance(member, list) and isinstance(member[0], dict))
        ):
            lines += f"{margin}{name}:\n{block(member, column + 2)}"
        else:
            lines += f"{margin}{name}: {inline(member)}\n"
    return lines
