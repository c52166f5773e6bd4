import re

import pytest
from ruamel.yaml import YAML

from collector.web.editor.fields import KINDS, PARAMETERS
from collector.web.editor.form import apply_form, form_of
from collector.web.editor.review import line_diff
from monitors.contracts.lint import lint_contract
from monitors.contracts.merge import merged

TEXT = """\
# Reviewed each quarter.
apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.0.0
status: active
x-cost-centre: {code: 010, since: 2024-01-01}
schema:
  - name: orders
    properties:
      # The key.
      - name: id
        logicalType: integer  # not a UUID
        required: true
      # Set by the shop.
      - name: status
        x-pii: false
        quality:
          - metric: invalidValues
            arguments:
              validValues: [paid, "1", 2]
            mustBe: 0  # no exceptions
      # In cents.
      - name: amount
        description: |
          Net.
# The end.
"""
ID, STATUS, AMOUNT = (f"schema.0.properties.{n}" for n in range(3))
RULE = f"{STATUS}.quality.0"


def submit(changes=(), action="check", text=TEXT):
    """Sends every control, as a browser does."""
    form, sent = form_of(text), {}
    for field in (*form.about, *(field for item in form.items() for field in item.fields)):
        sent[field.key] = field.shown
        if field.control == "limit":
            sent[field.key], _, sent[f"{field.key}.value"] = field.shown.partition("\n")
    result = apply_form(text, sent | dict(changes), action)
    assert re.findall("#.*", result) == re.findall("#.*", text)
    return result


def changed(text):
    return [
        line.text[0] + line.text[1:].strip() for line in line_diff(TEXT, text) if line.tone in ("good", "bad")
    ]


def test_an_untouched_form_changes_nothing():
    assert submit() == TEXT


@pytest.mark.parametrize(
    ("changes", "lines"),
    [
        ({f"{ID}.required": ""}, ["-required: true", "+required: false"]),
        ({f"{ID}.unique": "on"}, ["+unique: true"]),
        ({f"{AMOUNT}.required": "on"}, ["+required: true"]),
        ({"name": "a: b"}, ["+name: 'a: b'"]),
        (
            {f"{RULE}.customProperties.where": "id > 0"},
            ["+customProperties:", "+- property: where", "+value: id > 0"],
        ),
    ],
)
def test_a_change_touches_only_its_own_lines(changes, lines):
    assert changed(submit(changes)) == lines


def test_what_is_added_goes_above_the_comment_of_the_next_column():
    assert "unique: true\n      # Set by the shop.\n" in submit({f"{ID}.unique": "on"})


def test_values_keep_their_types_and_an_operator_is_replaced():
    field = form_of(TEXT).tables[0].rules[0].fields[0]
    assert field.shown == 'paid\n"1"\n2'
    changes = {
        field.key: f"{field.shown}\nno\n10:30",
        f"{RULE}.limit": "mustBeBetween",
        f"{RULE}.limit.value": "0, 5",
    }
    assert YAML(typ="safe").load(submit(changes))["schema"][0]["properties"][1]["quality"] == [
        {
            "metric": "invalidValues",
            "arguments": {"validValues": ["paid", "1", 2, "no", "10:30"]},
            "mustBeBetween": [0, 5],
        }
    ]


def test_removing_keeps_the_neighbours_comments_and_leaves_no_empty_list():
    assert changed(submit(action=f"remove:{AMOUNT}")) == ["-- name: amount", "-description: |", "-Net."]
    without_rule = apply_form(TEXT, {}, f"remove:{RULE}")
    assert "x-pii: false\n      # In cents.\n" in without_rule


def test_uneven_indents_and_wrapped_lines_stay_as_they_are():
    text = "id:   a\nname: one\n  two\ntags:\n    - x\nschema:\n- name: t\n  properties:\n  - name: c\n"
    assert submit({f"{ID}.unique": "on"}, text=text) == f"{text}    unique: true\n"


def test_a_contract_written_as_json_can_be_edited():
    text = '{"id": "a", "schema": [{"name": "t", "properties": [{"name": "x"}, {"name": "y"}]}]}'
    result = submit({f"{STATUS}.required": "on"}, f"remove:{ID}", text)
    assert YAML(typ="safe").load(result)["schema"][0]["properties"] == [{"name": "y", "required": True}]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "bounds"])
def test_each_kind_of_rule_can_be_added_filled_in_and_enforced(kind):
    text = submit({"schema.0.new-rule": kind, "schema.0.new-rule-on": AMOUNT}, "add-rule:schema.0")
    rule = form_of(text).tables[0].rules[-1]
    answers = {"validValues": "1", "missingValues": '""', "query": "SELECT 0\nFROM {object}", "metric": "sum"}
    answers = dict.fromkeys((key for key, *_ in PARAMETERS.get(kind, ())), "5") | answers
    answers |= {"mustBeLessThan": "9", "column": "amount"}
    changes = {
        field.key: answers[key] for field in rule.fields if (key := field.key.rpartition(".")[2]) in answers
    }
    lint = lint_contract(submit(changes, text=text), "form")
    assert [problem for problem in lint.problems if problem.level == "error"] == []
    assert [rule.enforced for rule in lint.rules if rule.origin == "quality"] == [True, True]


def test_edits_to_different_lines_merge_and_edits_to_the_same_line_do_not():
    ours, theirs = TEXT.replace("id: orders", "id: a"), TEXT.replace("Net.", "Gross.")
    assert merged(TEXT, ours, theirs) == ours.replace("Net.", "Gross.")
    assert merged(TEXT, ours, ours) == ours
    assert merged(TEXT, ours, TEXT.replace("id: orders", "id: b")) is None


@pytest.mark.parametrize(
    ("column_type", "saved"),
    [("string", ["1.10", "2", "x"]), ("", ["1.10", 2, "x"]), ("number", [1.1, 2, "x"])],
)
def test_accepted_values_are_read_by_the_type_of_their_column(column_type, saved):
    text = apply_form(TEXT, {f"{STATUS}.logicalType": column_type}, "check")
    text = apply_form(text, {f"{STATUS}.quality.0.arguments.validValues": "1.10\n2\nx"}, "check")
    assert YAML().load(text)["schema"][0]["properties"][1]["quality"][0]["arguments"]["validValues"] == saved


def test_an_sla_goes_with_its_column_and_lint_names_one_that_is_left():
    sla = "slaProperties:\n  - {property: latency, value: 1, unit: d, element: orders.amount}\n"
    assert "latency" not in apply_form(TEXT + sla, {}, f"remove:{AMOUNT}")
    assert "latency" in apply_form(TEXT + sla, {}, f"remove:{STATUS}")
    left = lint_contract((TEXT + sla).replace("name: amount", "name: total"), "c")
    assert any(
        "it measures amount, which orders does not list" in problem.message for problem in left.problems
    )


@pytest.mark.parametrize(("column_type", "least"), [("", "0"), ("date", "2026-01-01")])
def test_a_range_can_include_its_ends_and_be_of_dates(column_type, least):
    text = apply_form(TEXT, {f"{AMOUNT}.logicalType": column_type}, "check")
    text = apply_form(
        text, {"schema.0.new-rule": "bounds", "schema.0.new-rule-on": AMOUNT}, "add-rule:schema.0"
    )
    text = apply_form(text, {f"{AMOUNT}.logicalTypeOptions.minimum": least}, "check")
    lint = lint_contract(text, "c")
    (rule,) = [rule for rule in lint.rules if rule.kind == "minimum"]
    assert (lint.ok, rule.enforced, least in rule.reason) == (True, True, True)
    assert "logicalTypeOptions" not in apply_form(text, {}, f"remove:{AMOUNT}.logicalTypeOptions")


def test_changes_of_neighbouring_lines_merge_but_not_an_addition_to_what_was_removed():
    ours, theirs = TEXT.replace("1.0.0", "1.1.0"), TEXT.replace("status: active", "status: draft")
    assert merged(TEXT, ours, theirs) == ours.replace("status: active", "status: draft")
    base = TEXT.replace("      # In cents.", "      - name: note\n      # In cents.")
    assert merged(base, base.replace("note\n", "note\n        required: true\n"), TEXT) is None


def test_a_line_added_to_one_column_merges_with_the_removal_of_the_next():
    head = TEXT[: TEXT.index("      # The key.")]
    first, last = ("      - name: reason\n        logicalType: string\n", "      - name: ts\n")
    required = "        required: true\n"
    assert (
        merged(head + first + last, head + first + required + last, head + first) == head + first + required
    )
