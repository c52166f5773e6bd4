import pytest

from collector.checking import check_now
from collector.gating import Gating
from monitors.contracts.salvage import tables_named_in
from monitors.gates.request import GateRequest
from sql.errors import InputError
from tests.support.events import run
from tests.support.registry import PASSING, Shop


@pytest.mark.parametrize(
    ("text", "tables"),
    [
        ("schema:\n  - name: orders\n   properties: [\n  - name: id\n physicalName: ID", ["orders"]),
        ("schema:\n  - name: o\n    physicalName: 'marts.orders'\n  [", ["marts.orders"]),
        ("customProperties:\n- property: dataset\n  value: a.b\nschema:\n- name: c\n[", ["a.b"]),
        (PASSING[:-5], ["orders"]),
        ("[", []),
    ],
)
def test_tables_are_made_out_in_text_that_does_not_parse(text, tables):
    assert tables_named_in(text) == tables


def test_a_table_whose_contract_never_parsed_does_not_pass_on_its_other_checks(estate, tmp_path):
    shop = Shop(estate, tmp_path)
    shop.write("sales.yaml", PASSING[:-5])
    shop.start(datasets=[{"table": "orders", "warehouse": "dwh", "checks": [{"type": "row_count"}]}])
    assert {each.status for each in check_now(shop.site, "orders", None).results} == {"pass", "error"}
    with pytest.raises(InputError, match=r"A contract on orders cannot be used.*sales\.yaml"):
        Gating(shop.site).run(GateRequest(dataset="orders"))
    shop.estate.send(run(0, "load", [], ["orders"]))
    gaps = str(shop.estate.trace("orders", 1).gaps)
    assert ("sales.yaml" in gaps, "contract None" in gaps) == (True, False)


def test_each_problem_is_shown_once_beside_its_contract_or_above_the_list(estate, tmp_path):
    shop = Shop(estate, tmp_path)
    for name, text in (("a.yaml", PASSING), ("copy.yaml", PASSING), ("sales.yaml", "[")):
        shop.write(name, text)
    listing = shop.contracts.list()
    assert [(each.id, bool(each.problem)) for each in listing.contracts] == [
        ("orders", False),
        ("sales", True),
    ]
    assert ["has the same id" in each.message for each in listing.other_problems] == [True]
