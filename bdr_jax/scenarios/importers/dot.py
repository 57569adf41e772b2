"""The graph of a Graphviz DOT file.

Lark parses it by the grammar at graphviz.org/doc/info/lang.html. pydot would take time that doubles
with each level of subgraphs, and it rejects common forms such as `a -> {b, c}`.
"""

from functools import cache
from itertools import pairwise, product
from typing import Any

from bdr_jax.errors import InputError
from bdr_jax.scenarios.importers.formats import Source
from bdr_jax.scenarios.importers.graph import Graph, checked_name

MAX_DEPTH = 100
MAX_EDGES = 1_000_000  # A short statement joins every node of one set to every node of another.

# Beyond the grammar, a plain name may hold dots and hyphens, as services' names do.
_GRAMMAR = r"""
start: graph+
graph: "strict"i? (DIGRAPH | GRAPH) id? body
body: "{" (_statement | ";")* "}"
_statement: chain | default | setting
chain: _end (ARROW _end)* attributes*
_end: nodes | subgraph
nodes: node ("," node)*
node: id (":" id)~0..2
subgraph: ("subgraph"i id?)? body
default: (GRAPH | "node"i | "edge"i) attributes+
attributes: "[" (setting | id | "," | ";")* "]"
setting: id "=" id
id: PLAIN | HTML | QUOTED ("+" QUOTED)*

DIGRAPH: "digraph"i
GRAPH: "graph"i
ARROW: "->" | "--"
PLAIN: /-?[\w.\x80-\U0010ffff]+(-[\w.\x80-\U0010ffff]+)*/
QUOTED: /"([^"\\]|\\.)*"/s
HTML: /<([^<>]|<[^<>]*>)*>/
%ignore /\s+/
%ignore /(\/\/|#)[^\r\n]*/
%ignore /\/\*.*?\*\//s
"""


def read_dot(source: Source) -> Graph:
    graph, pairs = Graph(), 0

    def nodes_of(tree: Any) -> set[str]:
        nonlocal pairs
        if tree.data == "node":
            return {_name(tree.children[0], source)}
        members = [nodes_of(child) for child in tree.children if _holds_nodes(child)]
        for dependants, dependencies in pairwise(members) if tree.data == "chain" else ():
            pairs += len(dependants) * len(dependencies)
            if pairs > MAX_EDGES:
                raise InputError(f"{source.path}: it has over {MAX_EDGES:,} edges")
            for edge in product(dependants, dependencies):
                graph.add(*edge)
        return set().union(*members)

    graph.names |= nodes_of(_parsed(source))
    return graph


def _holds_nodes(child: Any) -> bool:
    return getattr(child, "data", "") in ("graph", "body", "chain", "nodes", "node", "subgraph")


def _name(identifier: Any, source: Source) -> str:
    pieces = identifier.children
    text = "".join(piece if piece.type == "PLAIN" else piece[1:-1] for piece in pieces)
    text = text.replace("\\\r\n", "").replace("\\\n", "").replace('\\"', '"')
    return checked_name(text, f"{source.path}: line {pieces[0].line}")


def _parsed(source: Source) -> Any:
    from lark import UnexpectedInput

    parser, depth = _parser().parse_interactive(source.text), 0
    try:
        for token in parser.iter_parse():
            depth += (token == "{") - (token == "}")
            if depth > MAX_DEPTH:
                raise InputError(f"{source.path}: subgraphs are nested over {MAX_DEPTH} deep")
            if token == "--":
                raise InputError(
                    f"{source.path}: line {token.line}: -- does not say which end depends on the "
                    "other; write a digraph with ->"
                )
    except UnexpectedInput as error:
        where = f"line {error.line}, column {error.column}"
        raise InputError(
            f"{source.path}: not valid DOT at {where}; check its brackets and quotes"
        ) from None
    try:
        return parser.feed_eof()
    except UnexpectedInput:
        raise InputError(f"{source.path}: not valid DOT: it ends before its last }}") from None


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic")
