"""The geometry of the figures: a chart of values over time, and a drawing of the lineage graph."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

import pygraphviz

from collector.web.rendering import number
from lineage.explore.graph import Fold, FoldedGraph, GraphNode

WIDTH, HEIGHT = 600, 120
# A pause this many times the usual one is drawn as a gap.
GAP = 2.5

POINTS_PER_INCH, MARGIN = 72, 22
LETTER_WIDTH, PADDING, LONGEST_LABEL = 7.3, 40, 30
HEIGHTS = {"dataset": 40, "job": 26, "fold": 24}
# A dataset's second line holds its status.
LEAST_WIDTHS = {"dataset": 124}

# Graphviz keeps its state in globals.
_graphviz = threading.Lock()


@dataclass(frozen=True)
class ChartPoint:
    at: datetime
    value: float | None
    status: str
    text: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Mark:
    point: ChartPoint
    x: float
    # None for a point without a value.
    y: float | None
    # The strip that shows it on hover.
    left: float
    width: float


@dataclass(frozen=True)
class Chart:
    marks: list[Mark]
    line: str
    band: str
    # The labels of the axis.
    top: str
    bottom: str
    zero: float
    start: datetime
    end: datetime
    # Where it is drawn, and its label.
    limit: tuple[float, str] | None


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


def chart(
    points: Sequence[ChartPoint],
    end: datetime,
    limit: float | None = None,
    label: Callable[[float], str] = number,
) -> Chart | None:
    """None without any value. The axis runs to `end`, so that a series that stopped shows it."""
    values = [
        value for point in points for value in (point.value, point.low, point.high) if value is not None
    ]
    if not values:
        return None
    start, bottom, top = points[0].at, min(0, *values), max(0, limit or 0, *values) or 1
    # A lone point stands in the middle.
    start -= max(end - start, timedelta(hours=1)) * (len(points) == 1)
    span = max(end - start, timedelta(seconds=1))

    def x(point: ChartPoint) -> float:
        return round((point.at - start) / span * WIDTH, 1)

    def y(value: float | None) -> float:
        return round((top - (value or 0)) / (top - bottom) * HEIGHT, 1)

    line = "".join(
        "M" + "L".join(f"{x(point)},{y(point.value)}" for point in (stretch[0], *stretch))
        for stretch in _stretches(points, "value")
    )
    band = "".join(
        "M"
        + "L".join(
            [f"{x(point)},{y(point.high)}" for point in stretch]
            + [f"{x(point)},{y(point.low)}" for point in reversed(stretch)]
        )
        + "Z"
        for stretch in _stretches(points, "high")
    )
    width = min(WIDTH / len(points), 20)
    marks = [
        Mark(point, x(point), None if point.value is None else y(point.value), x(point) - width / 2, width)
        for point in points
    ]
    drawn_limit = None if limit is None else (y(limit), label(limit))
    return Chart(marks, line, band, label(top), label(bottom), y(0), start, end, drawn_limit)


def draw(graph: FoldedGraph) -> Drawing:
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


def _stretches(points: Sequence[ChartPoint], field: str) -> list[list[ChartPoint]]:
    """The unbroken runs of points that have the field."""
    usual = median([(b.at - a.at).total_seconds() for a, b in pairwise(points)] or [0])
    stretches: list[list[ChartPoint]] = [[]]
    for point in points:
        is_missing = getattr(point, field) is None
        if is_missing or (stretches[-1] and (point.at - stretches[-1][-1].at).total_seconds() > GAP * usual):
            stretches.append([])
        if not is_missing:
            stretches[-1].append(point)
    return [stretch for stretch in stretches if stretch]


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
