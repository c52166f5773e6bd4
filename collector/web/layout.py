"""Places a folded graph's nodes and edges. Graphviz sees only ids and sizes, never a name."""

import threading
from dataclasses import dataclass

import pygraphviz

from lineage.explore.folding import Fold, FoldedGraph
from lineage.explore.graph import Node

POINTS_PER_INCH, MARGIN = 72, 22
LETTER_WIDTH, PADDING, LONGEST_LABEL = 7.3, 40, 30
HEIGHTS = {"dataset": 40, "job": 26, "fold": 24}
# A dataset's second line holds its status.
LEAST_WIDTHS = {"dataset": 124}

# Graphviz keeps its state in globals.
_graphviz = threading.Lock()


@dataclass(frozen=True)
class Box:
    item: Node | Fold
    kind: str
    label: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Line:
    path: str
    style: str


@dataclass(frozen=True)
class Drawing:
    graph: FoldedGraph
    boxes: list[Box]
    lines: list[Line]
    view_box: str
    height: int


def draw(graph: FoldedGraph) -> Drawing:
    items: list[tuple[Node | Fold, str, str]] = [(each, each.type, _label(each.name)) for each in graph.nodes]
    items += [(each, "fold", f"+{each.count:,} more") for each in graph.folds]
    styles = {
        ends: "lit" if ends in graph.lit else "plain" if current else "fading"
        for ends, current in graph.edges.items()
    }
    styles |= {
        ((each.id, each.node) if each.upstream else (each.node, each.id)): "fading" for each in graph.folds
    }
    with _graphviz:
        layout = pygraphviz.AGraph(directed=True, ranksep=0.3, nodesep=0.2)
        layout.node_attr.update(spec="box", fixedsize="true", label="")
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
            Line(_curve(layout.get_edge(*ends).attr["pos"], height), style) for ends, style in styles.items()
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
    first, *others = ("{},{}".format(*_point(each, height)) for each in spline.split())
    return f"M{first}C{' '.join(others)}"
