"""The geometry of a drawing of the lineage graph."""

import threading
from dataclasses import dataclass

from lineage.explore.graph import Fold, FoldedGraph, GraphNode

INSTALL = "On Debian, install libglib2.0-0, libx11-6, libxext6 and libxrender1."
POINTS_PER_INCH, MARGIN = 72, 22
LETTER_WIDTH, PADDING, LONGEST_LABEL = 7.3, 40, 30
HEIGHTS = {"dataset": 40, "job": 26, "fold": 24}
# A dataset's second line holds its status.
LEAST_WIDTHS = {"dataset": 124}

# Graphviz keeps its state in globals.
_graphviz = threading.Lock()


@dataclass(frozen=True)
class Box:
    item: GraphNode | Fold
    kind: str
    label: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Curve:
    path: str
    style: str


@dataclass(frozen=True)
class Drawing:
    graph: FoldedGraph
    boxes: list[Box]
    lines: list[Curve]
    view_box: str
    height: int
    problem: str | None = None


def draw(graph: FoldedGraph) -> Drawing:
    try:
        # Its wheel needs libraries that a minimal host lacks, which must not keep the server from alerting.
        import pygraphviz
    except ImportError as error:
        return Drawing(graph, [], [], "", 0, f"The graph cannot be drawn: {error}. {INSTALL}")
    items: list[tuple[GraphNode | Fold, str, str]] = [
        (node, node.type, _label(node.name)) for node in graph.nodes
    ]
    items += [(fold, "fold", f"+{fold.count:,} more") for fold in graph.folds]
    styles = {
        ends: "lit" if ends in graph.lit else "plain" if current else "fading"
        for ends, current in graph.edges.items()
    }
    styles |= {
        ((fold.id, fold.node) if fold.upstream else (fold.node, fold.id)): "fading" for fold in graph.folds
    }
    with _graphviz:
        layout = pygraphviz.AGraph(directed=True, ranksep=0.3, nodesep=0.2)
        layout.node_attr.update(shape="box", fixedsize="true", label="")
        layout.edge_attr.update(arrowhead="none")
        for item, kind, label in items:
            layout.add_node(
                item.id, width=_width(kind, label) / POINTS_PER_INCH, height=HEIGHTS[kind] / POINTS_PER_INCH
            )
        for ends, style in styles.items():
            layout.add_edge(*ends, weight=20 if style == "lit" else 1)
        layout.layout("dot")
        _, _, width, height = map(float, layout.graph_attr["bb"].split(","))
        centres = {item.id: _point(layout.get_node(item.id).attr["pos"], height) for item, _, _ in items}
        lines = [
            Curve(_curve(layout.get_edge(*ends).attr["pos"], height), style) for ends, style in styles.items()
        ]
        layout.close()
    boxes = [
        Box(item, kind, label, *centres[item.id], _width(kind, label), HEIGHTS[kind])
        for item, kind, label in items
    ]
    lines.sort(key=lambda line: line.style == "lit")
    return Drawing(
        graph,
        boxes,
        lines,
        f"{-MARGIN} {-MARGIN} {width + 2 * MARGIN} {height + 2 * MARGIN}",
        round(height + 2 * MARGIN),
    )


def _label(name: str) -> str:
    """Names differ at their ends."""
    while len(name) > LONGEST_LABEL and name.count(".") > 1:
        name = name.partition(".")[2]
    return name if len(name) <= LONGEST_LABEL else f"…{name[1 - LONGEST_LABEL :]}"


def _width(kind: str, label: str) -> float:
    return max(round(len(label) * LETTER_WIDTH + PADDING), LEAST_WIDTHS.get(kind, 0))


def _point(text: str, height: float) -> tuple[float, float]:
    x, y = map(float, text.split(","))
    return x, round(height - y, 1)


def _curve(spline: str, height: float) -> str:
    first, *others = ("{},{}".format(*_point(pair, height)) for pair in spline.split())
    return f"M{first}C{' '.join(others)}"
