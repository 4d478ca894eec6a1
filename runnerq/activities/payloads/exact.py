"""The short way for usual payloads: a check, built once for a type, that a value needs no trial.

A value whose every part has exactly its declared class, in a type that runs no code of the user's,
comes back as it went. Seeing that costs less than reading it back, and bounds its size on the way.
If the type has validators or unions, it is read back too, and must pass again and give the same
JSON.
Whatever is not listed here is in doubt, and gets the trial.
"""

from typing import Any, cast

from runnerq.activities.payloads.checks import (
    LEAVES,
    Check,
    DoubtError,
    by_class_check,
    check_int,
    check_str,
    check_untyped,
    check_untyped_dict,
    dataclass_check,
    dict_check,
    items_check,
    model_check,
    nullable_check,
    one_of_check,
    tuple_check,
    typed_dict_check,
)
from runnerq.activities.payloads.layout import Layout
from runnerq.activities.payloads.traits import Node, Traits
from runnerq.activities.payloads.unset import fixed_defaults

_ANY: Node = {"type": "any"}
_LIMITS = {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "strict"}
_LIMITS |= {"max_digits", "decimal_places", "version", "tz_constraint"}
_TIDYING = {"str_strip_whitespace", "str_to_lower", "str_to_upper"}
_TIDYING |= {"strip_whitespace", "to_lower", "to_upper"}
# What a union may hold besides classes, since JSON tells these apart.
_PLAIN_MEMBERS = {"str": str, "int": int, "float": float, "bool": bool, "list": list}
# Of all the keys that a node of the schema may have, those known to change no value.
_HARMLESS = {
    *("type", "ref", "metadata", "schema", "schema_ref", "definitions", "items_schema", "choices"),
    *("keys_schema", "values_schema", "cls", "fields", "computed_fields", "config", "frozen"),
    *("default", "default_factory", "default_factory_takes_data", "name", "kw_only", "slots"),
    *("init", "required", "total", "model_name", "dataclass_name", "generic_origin", "members"),
    *("sub_type", "expected", "validation_alias", "serialization_alias", "microseconds_precision"),
    *("title", "validate_by_name", "validate_by_alias", "serialize_by_alias", "from_attributes"),
    *("hide_input_in_errors", "extra_fields_behavior", "extra_behavior", "variadic_item_index"),
    "discriminator",
}


class Exactness:
    """A type's `check`, which is None if all of its values are in doubt."""

    def __init__(self, schema: Any, traits: Traits) -> None:
        self._traits = traits
        self._referred_checks: dict[str, Check | None] = {}  # None while it is being built
        self._classes_met = 0
        self.layout = Layout()
        #: Whether the type has limits, such as `gt=0`, that only its validator knows how to check.
        self.has_limits = False
        #: Whether reading could change it, as a validator or the choice of a union's member can.
        self.may_change = False
        #: Whether two of a union's members could give the same JSON.
        self.has_rivals = False
        #: Whether a model has a default that must be stored although its field is unset.
        self.stores_defaults = False
        self.check: Check | None
        try:
            self.check = self._build(schema)
        except DoubtError:
            self.check = None

    def _build(self, node: Node) -> Check:
        node = self._vetted(node)
        match node["type"]:
            case "definitions" | "default":
                return self._build(node["schema"])
            case "definition-ref":
                return self._referred(node)
            case "nullable":
                return nullable_check(self._build(node["schema"]))
            case "list" | "tuple" | "set" | "frozenset" | "dict":
                return self._container(node)
            case "dataclass" | "model" | "typed-dict":
                return self._record(node)
            case "union" | "tagged-union":
                return self._union(node)
        return self._leaf(node)

    def _container(self, node: Node) -> Check:
        items = node.get("items_schema") or node.get("values_schema") or _ANY
        match node["type"]:
            case "list":
                return items_check(list, self._build(items))
            case "tuple":
                checks = list(map(self._build, node["items_schema"]))
                if "variadic_item_index" not in node:
                    return tuple_check(checks)
                _require(len(checks) == 1)
                return items_check(tuple, checks[0])
            case "dict":
                _require(self._build(node.get("keys_schema", _ANY)) in (check_str, check_untyped))
                inner = self._build(items)
                return check_untyped_dict if inner is check_untyped else dict_check(inner)
        _require(items["type"] in ("str", "int", "uuid"))
        return items_check(set if node["type"] == "set" else frozenset, self._build(items))

    def _leaf(self, node: Node) -> Check:
        match node["type"]:
            case "enum":
                _require(all(type(member.value) in (str, int) for member in node["members"]))
                return one_of_check(node["members"])
            case "literal":
                _require(all(type(each) is str for each in node["expected"]))
                return one_of_check(node["expected"])
        _require(node["type"] in LEAVES)
        return LEAVES[node["type"]]

    def _union(self, node: Node) -> Check:
        choices = node["choices"]
        choices = list(choices.values()) if isinstance(choices, dict) else choices
        _require(all(isinstance(choice, dict) for choice in choices))
        checks = {self._class_of(choice): self._build(choice) for choice in choices}
        _require(len(checks) == len(choices))
        self.may_change |= checks != {int: check_int, str: check_str}
        self.has_rivals |= len(checks.keys() - _PLAIN_MEMBERS.values()) > 1
        return by_class_check(checks)

    def _class_of(self, node: Node) -> type:
        node = self._vetted(node)
        if node["type"] == "definition-ref":
            return self._class_of(self._traits.resolved(node))
        if node["type"] in _PLAIN_MEMBERS:
            return _PLAIN_MEMBERS[node["type"]]
        _require(node["type"] in ("model", "dataclass"))
        return cast(type, node["cls"])

    def _vetted(self, node: Node) -> Node:
        """The node beneath its validators, if nothing else about it can change a value."""
        if node["type"] in ("function-before", "function-after", "function-wrap"):
            _require("serialization" not in node)
            self.may_change = True
            return self._vetted(node["schema"])
        settings = {**node, **node.get("config", {})}
        if node["type"] == "dataclass":
            self.may_change |= settings.pop("post_init", False)
        unknown = {key for key in settings.keys() - _HARMLESS if settings[key] is not False}
        self.may_change |= bool(unknown & _TIDYING)
        _require(unknown <= _LIMITS | _TIDYING and settings.get("init", True))
        extras = (settings.get("extra_fields_behavior"), settings.get("extra_behavior"))
        _require("allow" not in extras)
        self.has_limits |= bool(unknown)
        return node

    def _referred(self, node: Node) -> Check:
        ref, checks = node["schema_ref"], self._referred_checks
        self._classes_met += 1
        if ref not in checks:
            checks[ref] = None
            checks[ref] = self._build(self._traits.resolved(node))
        if check := checks[ref]:
            return check
        self.has_limits = True  # a recursive type can be deeper than its reader will go
        return lambda value, room: cast(Check, checks[ref])(value, room)  # noqa: PLW0108

    def _record(self, node: Node) -> Check:
        holder = self._vetted(node.get("schema", node))
        _require(holder["type"] in ("dataclass-args", "model-fields", "typed-dict"))
        fields = holder["fields"]
        if isinstance(fields, list):
            fields = {field["name"]: field for field in fields}
        for name, field in fields.items():
            self._vetted(field)
            alias = field.get("validation_alias", name)
            _require(isinstance(alias, str) and (alias == name or alias not in fields))
        checks, holders = {}, []
        for name, field in fields.items():
            met = self._classes_met
            checks[name] = self._build(field["schema"])
            if self._classes_met > met:
                holders.append(name)
        self._classes_met += 1
        if node["type"] == "typed-dict":
            return typed_dict_check(checks)
        if node["type"] == "dataclass":
            self.layout.add(node["cls"], holders)
            return dataclass_check(node["cls"], checks)
        defaults = fixed_defaults(node["cls"], self._traits.tags)
        optional = sum(field["schema"]["type"] == "default" for field in fields.values())
        self.stores_defaults |= optional > len(defaults)
        self.layout.add(node["cls"], holders, defaults)
        return model_check(node["cls"], checks, defaults)


def _require(condition: object) -> None:
    if not condition:
        raise DoubtError
