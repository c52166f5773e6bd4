from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from collector.app import App
from collector.operations.contracts import Contracts
from monitors.config.sections import Config
from monitors.contracts.registry import ContractVersion, save_version
from sql.errors import ConflictError, InputError, NotFoundError
from tests.support.events import at
from tests.support.registry import FAILING, PASSING, Shop, contract


def registry(store):
    return Contracts(App(store, Config()))


def race(store, base_version):
    start = Barrier(6)

    def save(number):
        draft = ContractVersion("orders", None, "unsaved", "x", contract(table=f"t{number}"), at(0))
        start.wait()
        try:
            return save_version(store, draft, base_version).contract.version
        except ConflictError:
            return 0

    with ThreadPoolExecutor(6) as pool:
        return sorted(pool.map(save, range(6)))


def test_of_simultaneous_edits_of_one_version_one_is_saved(store):
    assert race(store, 0) == [0, 0, 0, 0, 0, 1]


def test_simultaneous_saves_without_a_base_each_get_a_number(store):
    assert race(store, None) == [1, 2, 3, 4, 5, 6]


def test_a_pin_keeps_its_text_through_later_versions_and_retirement(store):
    registry(store).save(PASSING, 0, by="a\0b", note="first")
    registry(store).save(FAILING, 1)
    assert registry(store).retire("orders", by="me").retired_by == "me"
    assert registry(store).status("orders").status == "retired"
    assert registry(store).find("orders@v1").text == PASSING
    assert registry(store).save(FAILING).contract.version == 3
    assert [item.ref for item in registry(store).versions("orders").versions] == [
        "orders@v3",
        "orders@v2",
        "orders@v1",
    ]


def test_a_repeated_save_is_no_new_version_and_no_conflict(deployment):
    first, again = (registry(deployment.store).save(PASSING, 0) for _ in range(2))
    assert (first.created, again.created, again.contract.version) == (True, False, 1)


def test_a_stale_base_names_the_version_that_came_between(deployment):
    registry(deployment.store).save(PASSING, by="ops")
    with pytest.raises(ConflictError, match="orders@v1, saved by ops"):
        registry(deployment.store).save(FAILING, 0)


@pytest.mark.parametrize(("ref", "hint"), [("order", "Choose from:\n  orders"), ("orders@v9", "It has v1")])
def test_an_unknown_name_lists_what_there_is(deployment, ref, hint):
    registry(deployment.store).save(PASSING)
    with pytest.raises(NotFoundError, match=hint):
        registry(deployment.store).find(ref)


@pytest.mark.parametrize("text", [contract("orders@v2"), contract("x" * 201), "kind: ["])
def test_what_could_not_be_found_again_is_not_saved(deployment, text):
    with pytest.raises(InputError):
        registry(deployment.store).save(text)
    assert registry(deployment.store).list().contracts == []


def test_a_version_that_could_not_be_monitored_does_not_replace_one_that_is(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    shop.contracts.save(PASSING)
    with pytest.raises(InputError, match="dhw"):
        shop.contracts.save(contract(more={"customProperties": [{"property": "warehouse", "value": "dhw"}]}))
    assert shop.contracts.find("orders").version == 1


def test_the_folder_outranks_the_registry_and_only_its_own_text_can_be_published(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    shop.write("orders.yaml", PASSING)
    with pytest.raises(ConflictError, match="Propose"):
        shop.contracts.save(FAILING)
    assert shop.contracts.save(PASSING).contract.ref == "orders@v1"
    shop.write("orders.yaml", FAILING)
    assert (shop.contracts.find("orders").text, shop.contracts.find("orders@v1").text) == (FAILING, PASSING)


def test_numbered_files_are_versions_and_the_highest_is_in_force(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    shop.write("orders/orders.v9.yaml", FAILING)
    shop.write("orders/orders.v10.yaml", PASSING)
    assert shop.contracts.find("orders").ref == "orders@v10"
    assert shop.contracts.find("orders@v9").text == FAILING
    assert shop.contracts.list().problems == []


def test_a_pin_with_two_texts_is_refused(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    shop.contracts.save(PASSING)
    shop.write("orders/orders.v1.yaml", FAILING)
    with pytest.raises(InputError, match="differs between"):
        shop.contracts.find("orders@v1")
