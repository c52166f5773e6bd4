"""A graph as DOT or Mermaid text. Names appear only inside escaped labels."""

from lineage.exploring.neighbourhood import Graph, Node

FAULTY = {"broken", "failed", "lost"}


def as_dot(graph: Graph) -> str:
    lines = ["digraph lineage {", "  rankdir=LR;"]
    for node in graph.nodes:
        label = _label(node).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        style = (", color=red" if node.status in FAULTY else "") + (
            ", penwidth=3" if node.id == graph.focus else ""
        )
        lines.append(
            f'  {node.id} [label="{label}", shape={"box" if node.type == "dataset" else "ellipse"}{style}];'
        )
    lines += [
        f"  {each.source} -> {each.target}{'' if each.current else ' [style=dashed]'};"
        for each in graph.edges
    ]
    return "\n".join([*lines, "}", ""])


def as_mermaid(graph: Graph) -> str:
    lines = ["flowchart LR"]
    for node in graph.nodes:
        label = "".join(
            each if each.isalnum() or each in " ._-/()" else f"#{ord(each)};" for each in _label(node)
        )
        lines.append(f'  {node.id}["{label}"]' if node.type == "dataset" else f'  {node.id}(["{label}"])')
    lines += [f"  {each.source} {'-->' if each.current else '-.->'} {each.target}" for each in graph.edges]
    lines += [f"  style {node.id} stroke:red" for node in graph.nodes if node.status in FAULTY]
    return "\n".join([*lines, ""])


def _label(node: Node) -> str:
    name = "".join(each if each.isprintable() else " " for each in node.name)
    return name if node.status in (None, "healthy", "succeeded", "unknown") else f"{name} ({node.status})"


DRAWINGS = {"dot": as_dot, "mermaid": as_mermaid}
