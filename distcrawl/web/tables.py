"""Tells a table of data from one that lays out a page, and gives each value its column."""

from typing import NamedTuple

from distcrawl.web.blocks import HEADINGS, Block

_LONGEST_CELL = 400  # Characters, in a cell of several blocks in a table with no headers.
_WIDEST_SPAN = 100
_PLACES_PER_CELL = 20  # Bounds the empty cells that spans and ragged rows can ask for.


class Cell(NamedTuple):
    """A cell that holds `blocks[start:end]`."""

    start: int
    end: int
    is_header: bool
    columns: int
    rows: int


Row = list[Cell]


def span_of(value: str | None) -> int:
    """A colspan or rowspan."""
    value = (value or "").strip()
    return int(value[:6]) if value.isdecimal() else 1


def numbers_lines(first: Block, second: Block) -> bool:
    """Whether a table of two blocks is code with its line numbers beside it."""
    numbers = first.text.split()
    is_code = first.tag == second.tag == "pre" and len(numbers) == second.text.count("\n") + 1
    return is_code and all(number == str(at) for at, number in enumerate(numbers, 1))


def is_data(rows: list[Row], blocks: list[Block]) -> bool:
    if all(sum([cell.end > cell.start for cell in row]) < 2 for row in rows):
        return False
    has_headers = len(rows) > 1 and any(sum([cell.is_header for cell in row]) > 1 for row in rows)
    for row in rows:
        for start, end, *_ in row:
            inside = blocks[start:end]
            if has_headers:
                if any(block.tag == "h1" for block in inside):
                    return False
            elif any(block.tag in ("pre", "tr") for block in inside) or (
                len(inside) > 1
                and (
                    len(rows) == 1
                    or any(block.tag in HEADINGS for block in inside)
                    or sum([len(block.text) for block in inside]) > _LONGEST_CELL
                )
            ):
                return False
    return True


def grid_of(rows: list[Row]) -> list[list[Cell | None]]:
    """The rows with each cell in the first column that it spans. Empty rows and columns go."""
    room = _PLACES_PER_CELL * sum(map(len, rows)) + 1_000
    free_from: dict[int, int] = {}  # By column, the first row that no cell above reaches into.
    placed: list[dict[int, Cell]] = []
    for number, row in enumerate(rows):
        column, values = 0, {}
        for cell in row:
            while room > 0 and free_from.get(column, 0) > number:
                column, room = column + 1, room - 1
            if cell.end > cell.start:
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
