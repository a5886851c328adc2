"""Tells a table of data from one that lays out a page, and gives each value its column."""

from typing import NamedTuple

from distcrawl.web.blocks import HEADINGS, Block, linked_length, one_line
from distcrawl.web.nodes import Node
from distcrawl.web.text.markdown import END, Container, Mark, Source

_LONGEST_CELL = 400  # Characters, in a cell of several blocks in a table with no headers.
_LABELLED = "img[alt],[aria-label],[class~=sr-only i],[class~=visually-hidden i]"
_WIDEST_SPAN = 100
_PLACES_PER_CELL = 20  # Bounds the empty cells that spans and ragged rows can ask for.


class Cell(NamedTuple):
    """A cell that holds `blocks[start:end]`."""

    start: int
    end: int
    is_header: bool
    columns: int
    rows: int
    label: str  # What stands for its picture, if it has no text.


Row = list[Cell]


def label_in(cell: Node) -> str:
    """The words for a tick or a cross: a picture's alt, or what is there for screen readers."""
    for found in cell.css(_LABELLED) if cell.first_child is not None else ():
        label = found.attrs.sget("alt") or found.attrs.sget("aria-label")
        if found.tag not in ("button", "input") and (label or found.tag != "img"):
            return one_line(label or found.text())
    return ""


def is_data(rows: list[Row], blocks: list[Block]) -> bool:
    if all(sum([cell.end > cell.start for cell in row]) < 2 for row in rows):
        return False
    has_headers = len(rows) > 1 and any(sum([cell.is_header for cell in row]) > 1 for row in rows)
    cells = [blocks[cell.start : cell.end] for row in rows for cell in row]
    tags = {block.tag for inside in cells for block in inside}
    if has_headers:
        return "h1" not in tags
    return tags.isdisjoint(("pre", "tr")) and not any(
        len(rows) == 1
        or any(block.tag in HEADINGS for block in inside)
        or sum([len(block.text) for block in inside]) > _LONGEST_CELL
        for inside in cells
        if len(inside) > 1
    )


def join_rows(
    rows: list[Row], start: int, blocks: list[Block], sources: list[Source], table: Container
) -> None:
    """Replace a table's blocks, from `start` on, by its captions and one block for each row."""
    grid = _grid_of(rows)
    cells = [cell for row in rows for cell in row]
    captions = [*range(start, cells[0].start), *range(cells[-1].end, len(blocks))]
    joined = [blocks[index] for index in captions]
    for row in grid:
        text = " | ".join([_text_of(cell, blocks) for cell in row])
        inside = [block for cell in row if cell for block in blocks[cell.start : cell.end]]
        joined.append(Block("tr", one_line(text), linked_length(inside)))
    if sources:
        sources[start:] = [sources[index] for index in captions] + [
            Source([], table, [_parts_of(cell, blocks, sources) for cell in row]) for row in grid
        ]
    blocks[start:] = joined


def _grid_of(rows: list[Row]) -> list[list[Cell | None]]:
    """The rows with each cell in the first column that it spans. Empty rows and columns go."""
    room = _PLACES_PER_CELL * sum(map(len, rows)) + 1_000
    free_from: dict[int, int] = {}  # By column, the first row that no cell above reaches into.
    placed: list[dict[int, Cell]] = []
    for number, row in enumerate(rows):
        column, values = 0, {}
        for cell in row:
            while room > 0 and free_from.get(column, 0) > number:
                column, room = column + 1, room - 1
            if cell.end > cell.start or cell.label:
                values[column] = cell
            width = min(cell.columns, _WIDEST_SPAN) or 1
            if cell.rows != 1 and room > 0:
                below = number + (cell.rows or len(rows))
                free_from.update(dict.fromkeys(range(column, column + width), below))
                room -= width
            column += width
        if values:
            placed.append(values)
    columns = sorted({column for values in placed for column in values})
    if len(columns) * len(placed) > room:
        return [list(values.values()) for values in placed]
    return [[values.get(column) for column in columns] for values in placed]


def _text_of(cell: Cell | None, blocks: list[Block]) -> str:
    if cell and cell.end == cell.start + 1:
        return _in_cell(blocks[cell.start])
    return cell.label or " ".join(map(_in_cell, blocks[cell.start : cell.end])) if cell else ""


def _in_cell(block: Block) -> str:
    """A block's text within a cell, where it must not seem to start more columns."""
    return block.text.replace(" | ", " ") if block.tag == "tr" else block.text


def _parts_of(cell: Cell | None, blocks: list[Block], sources: list[Source]) -> list[str]:
    parts = [cell.label] if cell else []
    for index in range(cell.start, cell.end) if cell else ():
        block = blocks[index]
        if block.tag == "pre":
            parts += [Mark("code"), block.text]
        else:
            parts += sources[index].parts or [_in_cell(block)]
        parts += [*[END] * 5, " "]  # Whatever marks are still open.
    return parts
