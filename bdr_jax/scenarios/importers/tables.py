"""The graph of a CSV file, which is a list of edges or a matrix. Its header tells which."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.scenarios.importers.formats import FORMATS, Source
from bdr_jax.scenarios.importers.graph import (
    Graph,
    Notes,
    Spellings,
    checked_name,
    folded,
    spelling,
    tidy,
    with_one_spelling,
)

_SEPARATORS = ",;\t|"
_LAST_HEADER_ROW = 20
_LISTS = ("dependson", "dependencies")  # Columns whose cells may hold several names.
# In order of preference, since a column called `name` may be an extra one.
_DEPENDANTS = (
    *("source", "src", "from", "caller", "parent", "client", "consumer", "dependant", "dependent"),
    *("service", "component", "name"),
)
_DEPENDENCIES = (
    *("target", "dst", "dest", "destination", "to", "callee", "child", "server", "provider"),
    *("dependency", *_LISTS),
)
_NOTHING = ("", "-", "\u2013", "\u2014", "n/a", "none", "null")
_YES, _NO = ("x", "y", "yes", "true", "\u2713"), ("", "-", "n", "no", "false")
_NUMBER = re.compile(r"[-+]?(\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)? ?%?")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.I)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


Reader = Callable[[Notes], Graph]


def read_table(source: Source, notes: Notes) -> Graph:
    """The separator is the one with which a header can be found."""
    with within(f"{source.path}: "):
        tables = [_rows(source.text, each) for each in _SEPARATORS if each in source.text]
        for layout in (_as_matrix, _as_edge_list, _as_bare_matrix, _as_bare_edge_list):
            for rows, unclosed in tables:
                if reader := layout(rows):
                    if unclosed:
                        raise InputError(f"line {unclosed}: a quote is not closed")
                    return reader(notes)
        raise InputError(
            "as CSV, it needs a header such as source,target, where the source depends on the "
            "target, or the same names along the top and the side of a matrix; "
            f"if it is not CSV, pass --format with one of {', '.join(FORMATS)}"
        )


def _rows(text: str, separator: str) -> tuple[list[Row], int | None]:
    """Those that say something, and the line of a quote that swallows the rest of the file."""
    lines = io.StringIO(text + "\n\n", newline=None)
    reader, rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 1
    try:
        for cells in reader:
            rows.append(Row(line, [tidy(cell.replace("\n", ", ")) for cell in cells]))
            line = reader.line_num + 1
    except csv.Error:  # The cell has grown past the module's limit.
        rows.append(Row(line, ['"']))
    unclosed = rows[-1].line if rows[-1].cells else None
    return [row for row in rows if _has_content(row)], unclosed


def _has_content(row: Row) -> bool:
    is_comment = bool(re.match(r"#.|//", row.at(0))) and not _edge_columns(row)
    return not is_comment and bool("".join(row.cells).strip("-=:_ "))


def _edge_columns(header: Row) -> tuple[int, int] | None:
    titles = [_title(cell) for cell in header.cells]
    found = [
        next((titles.index(word) for word in words if word in titles), None)
        for words in (_DEPENDANTS, _DEPENDENCIES)
    ]
    return None if found[0] is None or found[1] is None else (found[0], found[1])


def _title(cell: str) -> str:
    """`source` for `Source service name`."""
    word = folded(cell).strip("#:*")
    return re.sub(r"(?<=.)(service|component|node)?(name|id)?$", "", word, count=1)


def _as_edge_list(rows: list[Row]) -> Reader | None:
    for index, header in enumerate(rows[:_LAST_HEADER_ROW]):
        if columns := _edge_columns(header):
            titles = [_title(cell) for cell in header.cells]
            for column in columns:
                if titles.count(titles[column]) > 1:
                    raise InputError(f"line {header.line}: two columns name the {titles[column]}")
            body = [row for row in rows[index + 1 :] if row.cells != header.cells]
            has_lists = titles[columns[1]] in _LISTS
            return partial(_edge_list, body, columns, len(titles), has_lists, rows[:index])
    return None


def _as_bare_edge_list(rows: list[Row]) -> Reader | None:
    """A first row is no header if one of its names comes up again."""
    if not rows or _is_marked(rows[0].at(1)) is not None:
        return None
    if not {name for row in rows[1:] for name in row.cells[:2]} & set(rows[0].cells[:2]):
        return None
    if not all(_is_marked(cell) is not None for row in rows for cell in row.cells[2:]):
        return None

    def read(notes: Notes) -> Graph:
        notes.inferred.add("with no header", "the first column depends on the second")
        return _edge_list(rows, (0, 1), max(len(row.cells) for row in rows), False, [], notes)

    return read


def _edge_list(
    rows: list[Row],
    columns: tuple[int, int],
    width: int,
    has_lists: bool,
    above: list[Row],
    notes: Notes,
) -> Graph:
    notes.dropped.add("rows above the header", *(f"line {row.line}" for row in above))
    graph, alone = Graph(), []
    for row in rows:
        place, (dependant, cell) = f"line {row.line}", map(row.at, columns)
        if any(row.cells[width:]):
            raise InputError(f"{place}: it has more cells than the header; give each edge a row")
        names = map(str.strip, re.split("[,;|]", cell)) if has_lists else [cell]
        dependencies = [name for name in names if name.lower() not in _NOTHING]
        for dependency in dependencies:
            graph.add(checked_name(dependant, place), checked_name(dependency, place))
        if not dependencies:
            alone.append((place, dependant))

    most_spaces = max((name.count(" ") for name in graph.names), default=1)
    for place, name in alone:
        # What reads as a sentence beside the names is a footnote.
        if not name or _TOTAL.fullmatch(name) or name.count(" ") > most_spaces:
            notes.dropped.add("rows that name no service", place)
        else:
            graph.names.add(checked_name(name, place))
    return with_one_spelling(graph, notes)


def _as_matrix(rows: list[Row]) -> Reader | None:
    """Most of its rows are named as a column is, and most of its cells are numbers or marks."""
    for index, header in enumerate(rows[:_LAST_HEADER_ROW]):
        body, titles = rows[index + 1 :], set(map(spelling, header.cells)) - {""}
        if len(body) > 2 * len(titles):
            continue
        for column in _label_columns(body, titles):
            named = [row for row in body if spelling(row.at(column)) in titles]
            labels = {spelling(row.at(column)) for row in named}
            if len(labels) < 2 or 2 * len(labels) <= len(body):
                continue
            # R writes no cell above the names of the rows.
            is_short = spelling(header.at(column)) in labels
            cells = [""] * is_short + header.cells
            places = [place for place, cell in enumerate(cells) if spelling(cell) in labels]
            values = [_is_marked(row.at(place)) for row in named for place in places]
            if 2 * values.count(None) < len(values):
                return partial(_matrix, Row(header.line, cells), body, column)
    return None


def _label_columns(body: list[Row], titles: set[str]) -> list[int]:
    """Numbers can be names only in the first column, and only if no two rows share one."""
    firsts = [row.at(0) for row in body]
    found = {
        column
        for row in body[:3]
        for column, cell in enumerate(row.cells)
        if spelling(cell) in titles and _is_marked(cell) is None
    }
    is_numbered = len(body) > 2 and len(set(firsts)) == len(firsts)
    return sorted(found | {0} if is_numbered else found)[:3]


def _as_bare_matrix(rows: list[Row]) -> Reader | None:
    """Its rows have no names, and are in the order of its columns."""
    for index, header in enumerate(rows[:_LAST_HEADER_ROW]):
        names, body = list(filter(None, header.cells)), rows[index + 1 :]
        if len(names) == len(body) > 1 and all(
            _is_marked(cell) is not None for row in body for cell in row.cells
        ):
            named = [Row(row.line, [n, *row.cells]) for n, row in zip(names, body, strict=True)]
            return partial(_matrix, Row(header.line, ["", *header.cells]), named, 0)
    return None


def _matrix(header: Row, rows: list[Row], label_column: int, notes: Notes) -> Graph:
    titles = Spellings(header.cells)
    named: dict[str, Row] = {}
    for row in rows:
        name, place = row.at(label_column), f"line {row.line}"
        is_footer = _TOTAL.fullmatch(name) or (
            not titles.find(name) and not any(row.cells[label_column + 1 :])
        )
        if is_footer:
            notes.dropped.add("rows that name no service", place)
        elif named.setdefault(checked_name(name, place), row).cells != row.cells:
            raise InputError(f"{place}: {name} has a row already")
        elif any(row.cells[len(header.cells) :]):
            raise InputError(f"{place}: it has more cells than the header")
    graph, names = Graph(set(named)), Spellings(named)
    uses = Counter(names.find(title) for title in header.cells)
    without_column = [name for name in named if not titles.find(name)]
    for column, title in enumerate(header.cells):
        if column == label_column or not title:
            continue
        dependency = names.find(title)
        if names.is_ambiguous(title) or (dependency and uses[dependency] > 1):
            raise InputError(
                f"line {header.line}: cannot tell which row the column {title} stands for; "
                "give each row one column, with its name in the same letter case"
            )
        if not dependency:
            if without_column and all(_is_marked(r.at(column)) is not None for r in named.values()):
                raise InputError(
                    f"line {header.line}: the column {title} has no row, and the row "
                    f"{without_column[0]} has no column; give a row and its column the same name"
                )
            notes.dropped.add("columns that have no row", title)
            continue
        for name, row in named.items():
            is_marked = _is_marked(row.at(column))
            if is_marked is None:
                raise InputError(f"line {row.line}: expected a number, yes or no under {title}")
            if is_marked:
                graph.add(name, dependency)
    return graph


def _is_marked(cell: str) -> bool | None:
    """Only whether a number is zero matters, so it may be written in any country's way."""
    word = spelling(cell)
    if number := _NUMBER.fullmatch(word):
        return any(digit.isdecimal() and int(digit) for digit in number[1])
    return True if word in _YES else False if word in _NO else None
