"""What a type's core schema says about the ways in which its values can change."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, EncodedBytes
from pydantic.dataclasses import is_pydantic_dataclass

Node = dict[str, Any]

_words = re.compile(r"\w+").findall
_NOT_SCHEMAS = {"metadata", "default", "expected", "members", "config"}
_CLASSES = {"model", "dataclass"}


class Traits:
    """Worked out once for a type."""

    def __init__(self, schema: Any) -> None:
        nodes = list(_nodes(schema))
        self._definitions = {node["ref"]: node for node in nodes if "ref" in node}
        self._words = frozenset(_words(repr(schema)))
        self.has_models = any(node["type"] == "model" for node in nodes)
        self.has_serializers = any(map(_has_serializer, nodes))
        #: The fields by which a union tells its members apart.
        self.tags = frozenset(
            word
            for node in nodes
            if isinstance(tag := node.get("discriminator"), str | list)
            for word in _words(str(tag))
        )
        #: The enums, and `tuple`, that a union offers beside something else.
        self.alternatives = {
            tuple if member["type"] == "tuple" else member.get("cls")
            for node in nodes
            if node["type"] == "union"
            for member in self._within(node["choices"])
        }
        #: Whether the user's own function says what is written for the value as a whole.
        self.replaced = any(map(_is_replaced, self._within(schema)))
        #: By class, the fields that are left out or replaced, and those decoded on construction.
        self.unwritten: dict[type, set[str]] = {}
        self.base64: dict[type, set[str]] = {}
        for node in nodes:
            if node["type"] in _CLASSES:
                self._note_fields(node)

    def declares(self, name: str) -> bool:
        """Whether a name is of the type's definition, and so no part of a value, as a key is."""
        words = _words(name)
        return bool(words) and self._words.issuperset(words)

    def resolved(self, node: Node) -> Node:
        return self._definitions[node["schema_ref"]]

    def _note_fields(self, node: Node) -> None:
        kind = node["cls"]
        validates = issubclass(kind, BaseModel) or is_pydantic_dataclass(kind)
        for name, field in _fields(node).items():
            inner = list(self._within(field))
            excluded = field.get("serialization_exclude") or field.get("serialization_exclude_if")
            if excluded or any(map(_is_replaced, [node, *inner])):
                self.unwritten.setdefault(kind, set()).add(name)
            if validates and any(map(_decodes_bytes, inner)):
                self.base64.setdefault(kind, set()).add(name)

    def _within(self, schema: Any, following: tuple[str, ...] = ()) -> Iterator[Node]:
        """The nodes down to the next classes, through references."""
        for node in _nodes(schema, into_classes=False):
            if node["type"] not in _CLASSES:
                yield node
            if (ref := node.get("schema_ref")) and ref not in following:
                yield from self._within(self._definitions.get(ref), (*following, ref))


def _nodes(schema: Any, *, into_classes: bool = True) -> Iterator[Node]:
    if isinstance(schema, dict) and isinstance(schema.get("type"), str):
        yield schema
        if not into_classes and schema["type"] in _CLASSES:
            return
        skipped = _NOT_SCHEMAS if into_classes else {*_NOT_SCHEMAS, "definitions"}
        schema = [inner for key, inner in schema.items() if key not in skipped]
    if isinstance(schema, dict | list | tuple):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _nodes(inner, into_classes=into_classes)


def _fields(node: Node) -> dict[str, Node]:
    if node.get("root_model"):
        return {"root": node["schema"]}
    inner = node["schema"]
    while "fields" not in inner and "schema" in inner:  # beneath the class's own validators
        inner = inner["schema"]
    fields = inner.get("fields", {})
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def _has_serializer(node: Node) -> bool:
    function = node.get("serialization", {}).get("function")
    module = getattr(function, "__module__", None) or ""
    return function is not None and not module.startswith("pydantic.")


def _is_replaced(node: Node) -> bool:
    return _has_serializer(node) and node["serialization"]["type"] == "function-plain"


def _decodes_bytes(node: Node) -> bool:
    function = node.get("serialization", {}).get("function")
    return isinstance(getattr(function, "__self__", None), EncodedBytes)
