from itertools import islice

from lineage.traversal import fold, levels, reachable

DIAMOND_WITH_A_LOOP = {"a": "bc", "b": "d", "c": "db", "d": "a"}


def test_each_node_is_reached_once_at_its_least_distance():
    assert list(levels("aa", DIAMOND_WITH_A_LOOP.get)) == [["a"], ["b", "c"], ["d"]]
    assert reachable("c", DIAMOND_WITH_A_LOOP.get) == ["c", "d", "b", "a"]


def test_nothing_is_read_beyond_the_last_level_asked_for():
    assert list(islice(levels("a", {"a": "b"}.__getitem__), 2)) == [["a"], ["b"]]


def test_a_fold_combines_each_node_once_after_all_that_it_leads_to():
    edges, known = {"top": "ab", "a": "c", "b": "c", "c": ["top"]}, {}
    assert fold("top", edges.get, lambda node: len(known), known) == 3
    assert list(known) == ["c", "a", "b", "top"]
