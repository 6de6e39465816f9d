"""A network as SVG, in layers from left to right. It has no colours of its own, so it suits light and dark pages."""

from dataclasses import dataclass, field
from html import escape

import sympy as sp

from ufosym.networks.equations.calls import INVERSE, calls, is_call
from ufosym.networks.topology import Topology

_ROW, _GAP, _MARGIN, _LETTER = 52, 52, 16, 8.5
_SHAPES = {
    "input": 'rx="15" fill="currentColor" fill-opacity="0.15"',
    "unit": 'rx="15" fill="none" stroke-dasharray="3 3"',
    "output": 'rx="15" fill="currentColor" fill-opacity="0.15" stroke-width="2.5"',
    "neuron": 'rx="4" fill="none" stroke-width="1.5"',
}


@dataclass(eq=False)
class _Node:
    label: str
    kind: str  # A key of _SHAPES, or "bend" where a link passes through a layer.
    sources: list["_Node"] = field(default_factory=list)
    layer: int = 0
    x: float = 0.0
    y: float = 0.0

    @property
    def half_width(self) -> float:
        return 0.0 if self.kind == "bend" else max(15.0, 7 + _LETTER * len(self.label) / 2)


def _graph(topology: Topology) -> list[_Node]:
    def is_fixed(expr: sp.Basic) -> bool:
        return expr.free_symbols <= set(topology.parameters) and not calls(expr)

    nodes: dict[object, _Node] = {symbol: _Node(symbol.name, "input") for symbol in topology.inputs}

    def visit(expr: sp.Basic) -> _Node:
        if expr.is_Symbol and expr not in topology.parameters:
            return nodes[expr]
        if is_call(expr):
            name = topology.bundles.get(expr.name, expr.name)
            label = name.removesuffix(INVERSE) + "\u207b\u00b9" * name.endswith(INVERSE)
        else:
            sign = "+" if expr.is_Add else "\u00d7" if expr.is_Mul else "^" if expr.is_Pow else expr.func.__name__
            numbers = [f"{float(a):.3g}" if a.is_Float else str(a) for a in expr.args or [expr] if is_fixed(a)]
            label = " ".join([sign] * bool(expr.args) + numbers)
        if (label, expr.args) not in nodes:
            sources = [visit(argument) for argument in expr.args if not is_fixed(argument)]
            nodes[label, expr.args] = _Node(label, "neuron", sources)
        return nodes[label, expr.args]

    for unit, formulas in topology.units.items():
        sources = [visit(formula) for formula in formulas]
        nodes[unit] = _Node(unit.name, "output" if unit in topology.outputs else "unit", sources)
    return list(nodes.values())


def _layers(nodes: list[_Node]) -> list[list[_Node]]:
    for node in nodes:
        node.layer = 1 + max((source.layer for source in node.sources), default=-1)
    layers: list[list[_Node]] = [[] for _ in range(1 + max(node.layer for node in nodes))]
    for node in nodes:
        layers[node.layer].append(node)
        for k, source in enumerate(node.sources):
            for layer in range(source.layer + 1, node.layer):  # Long links get a lane, so that they cross no box.
                source = node.sources[k] = _Node("", "bend", [source], layer)
                layers[layer].append(source)
    return layers


def _place(layers: list[list[_Node]]) -> tuple[float, float]:
    def room(node: _Node) -> float:
        return _ROW / 2 if node.kind == "bend" else _ROW

    def spread(layer: list[_Node]) -> None:
        top = (height - sum(map(room, layer))) / 2
        for node in layer:
            node.y, top = top + room(node) / 2, top + room(node)

    height, left = max(sum(map(room, layer)) for layer in layers) + _MARGIN, float(_MARGIN)
    for layer in layers:
        layer.sort(key=lambda node: sum(source.y for source in node.sources) / max(len(node.sources), 1))
        spread(layer)
        half = max(node.half_width for node in layer)
        for node in layer:
            node.x = left + half
        left += 2 * half + _GAP
    return left - _GAP + _MARGIN, height


def _link(source: _Node, target: _Node, lane: float, offset: float) -> str:
    """A curve between two layers, after a straight run to the edge of the source's layer."""
    start, end, y = source.x + source.half_width, target.x - target.half_width, target.y + offset
    bend, tip = source.x + lane, end - (0 if target.kind == "bend" else 7)
    middle = bend + _GAP / 2
    path = f'<path d="M{start:g} {source.y:g}H{bend:g}C{middle:g} {source.y:g} {middle - 7:g} {y:g} '
    path += f'{bend + _GAP - 7:g} {y:g}H{tip:g}" fill="none"/>'
    head = f'<path d="M{end:g} {y:g}l-7 -3v6z" fill="currentColor" stroke="none"/>'
    return path + head * (target.kind != "bend")


def svg(topology: Topology) -> str:
    layers = _layers(_graph(topology))
    width, height = _place(layers)
    parts = []
    for before, layer in zip([layers[0], *layers], layers):
        lane = max(node.half_width for node in before)
        for node in layer:
            step = min(8, 16 / max(len(node.sources) - 1, 1))
            for k, source in enumerate(sorted(node.sources, key=lambda source: source.y)):
                parts.append(_link(source, node, lane, step * (k - (len(node.sources) - 1) / 2)))
            if node.kind != "bend":
                box = (
                    f'x="{node.x - node.half_width:g}" y="{node.y - 15:g}" width="{2 * node.half_width:g}" height="30"'
                )
                label = escape("".join(each if each.isprintable() else " " for each in node.label))
                parts.append(f"<rect {box} {_SHAPES[node.kind]}/>")
                parts.append(
                    f'<text x="{node.x:g}" y="{node.y + 5:g}" fill="currentColor" stroke="none">{label}</text>'
                )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height:g}" '
        f'viewBox="0 0 {width:g} {height:g}" '
        'role="img" stroke="currentColor" font-family="sans-serif" font-size="14" text-anchor="middle">'
        f"<title>{escape(str(topology))}</title>{''.join(parts)}</svg>"
    )
