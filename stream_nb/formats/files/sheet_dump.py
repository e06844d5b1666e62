"""A script that turns the workbook on standard input into lines of JSON: a sheet's name, and then its rows.

calamine holds a whole sheet in memory, with its empty cells, and ends the process if that does not fit. So it
runs in a process of its own, under a limit. This file imports nothing from the package, to start quickly.
"""

import sys
from contextlib import suppress
from typing import Any

import msgspec

REFUSED = 10  # the exit code that goes with a message for the user


class Refusal(Exception):
    pass


def dump(wanted: str | None) -> None:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [_named([sheet.name for sheet in sheets], wanted)]
    for name in names:
        cells = book.get_sheet_by_name(name)
        _write(name)
        for number, row in enumerate(cells.iter_rows() if cells.start else (), 1):
            if any(cell.strip() if isinstance(cell, str) else True for cell in row):
                _write([number, row])
        del cells


def _named(names: list[str], wanted: str) -> str:
    found = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if not (name := wanted if wanted in names else found[0] if found else numbered.get(wanted)):
        raise Refusal(f"has no sheet {wanted!r}; it has {', '.join(map(repr, names))}. Check --sheet.")
    return name


def _write(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def main(most_memory: int, sheet: str | None) -> None:
    from python_calamine import CalamineError, PasswordError

    with suppress(ImportError, ValueError, OSError):  # not on Windows or macOS, nor under a lower limit
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (most_memory, most_memory))
    try:
        return dump(sheet)
    except Refusal as error:
        problem = str(error)
    except PasswordError:
        problem = "is protected by a password. Save a copy without one."
    except CalamineError as error:
        problem = (
            f"is a damaged or encrypted workbook, or another kind of file ({error}). "
            "Unpack it or save it again."
        )
    sys.stderr.buffer.write(problem.encode(errors="replace"))
    sys.exit(REFUSED)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] or None)
