"""docs/config.md has the keys of the config's models, with their defaults, and no others."""

import re
from typing import Annotated, get_args

import pytest
from pydantic import AliasChoices, BaseModel, TypeAdapter
from ruamel.yaml import YAML

from monitors.checks.base import Check
from monitors.config.check_types import AnyCheck
from monitors.config.sections import Config
from tests.docs.pages import PAGES, bold_code_in, code_in

PAGE = PAGES["docs/config.md"]
# A value in which the reference spells out the keys, so that it needs no table.
SPELLED_OUT = {"datasets.slos.page", "datasets.slos.warn", "aliases.from", "aliases.to"}


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in models_in(argument)]


def fields_of(model):
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        for key in alias.choices if isinstance(alias, AliasChoices) else [alias or name]:
            yield key, field


def sections_of(model, path=""):
    """Each section's heading and fields. One without a heading of its own has dotted keys in its parent's."""
    fields, below = {}, {}
    for key, field in fields_of(model):
        fields[key], inner = field, f"{path}.{key}".strip(".") + ".NAME" * (key == "warehouses")
        for nested in models_in(field.annotation):
            if issubclass(nested, Check) or inner in SPELLED_OUT:
                continue
            found = sections_of(nested, inner)
            if f"`{inner}`" not in PAGE.rows:
                del fields[key]
                fields |= {f"{key}.{name}": own for name, own in found.pop(f"`{inner}`").items()}
            below |= found
    return {f"`{path}`" if path else "Top level": fields} | below


def keys_under(heading):
    """Each key's default, and whether it is marked as required."""
    return {
        key: (row.get("Default", ""), key in bold_code_in(row["Key"]))
        for row in PAGE.rows[heading]
        for key in code_in(row.get("Key", ""))
    }


def documented_checks():
    for heading, rows in PAGE.rows.items():
        if heading.strip("`") in CHECKS:
            yield heading.strip("`"), keys_under("Checks") | keys_under(heading)
        for row in rows:
            options = re.findall(r"(\*\*)?`(\w+)`(?:\*\*)?(?: \((`.+?`)\))?", row.get("Options", ""))
            for name in code_in(row.get("Type", "")):
                own = {key: (default, bool(bold)) for bold, key, default in options}
                yield name, keys_under("Checks") | keys_under(heading) | own


def assert_described(fields, documented):
    assert sorted(documented) == sorted(fields)
    for key, field in fields.items():
        text, is_required = documented[key]
        assert is_required == field.is_required(), key
        default = None if is_required else field.get_default(call_default_factory=True)
        if re.fullmatch(r"`.+`", text):
            adapter = TypeAdapter(Annotated[field.annotation, *field.metadata, None])
            assert adapter.validate_python(YAML(typ="safe").load(text.strip("`"))) == default, key
        else:
            # Words may describe a default that is worked out later, and a section has its own table.
            assert default in (None, (), {}) or isinstance(default, BaseModel), f"{key} is {default}"


SECTIONS = sections_of(Config)
CHECKS = {
    name: model for model in models_in(AnyCheck) for name in get_args(model.model_fields["type"].annotation)
}


@pytest.mark.parametrize("heading", SECTIONS)
def test_a_section_has_every_key_with_its_default(heading):
    assert_described(SECTIONS[heading], keys_under(heading))


@pytest.mark.parametrize(
    ("name", "documented"), [pytest.param(*case, id=case[0]) for case in documented_checks()]
)
def test_a_check_has_every_option_with_its_default(name, documented):
    assert_described(dict(fields_of(CHECKS[name])), documented)


def test_every_type_of_check_is_listed_once():
    assert sorted(name for name, _ in documented_checks()) == sorted(CHECKS)
