from lineage.explore.folding import MOST_EDGES, folded_graph
from lineage.names import Name
from tests.support.events import run


def test_opening_a_fold_again_and_again_draws_a_bounded_graph_and_counts_the_rest(estate):
    inputs = [f"in{index}" for index in range(MOST_EDGES + 100)]
    estate.send(run(1, "build", inputs, ["mart"]))
    with estate.snapshot(2) as snapshot:
        (fold,) = folded_graph(snapshot, Name("n", "mart"), [], []).folds
        graph = folded_graph(snapshot, Name("n", "mart"), [], [fold.id] * 50)
    assert (len(graph.edges), [each.count for each in graph.folds]) == (MOST_EDGES, [101])
