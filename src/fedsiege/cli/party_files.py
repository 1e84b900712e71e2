"""Says whose each file on a command line is, and how it is to be read."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from fedsiege.errors import UserError, suggest
from fedsiege.settings.table_files import table_name

ReadingFlags = Mapping[str, Sequence[str]]
"""For each of a file's settings, values for all files or, as `NAME=VALUE`, for one."""


def named_files(arguments: Sequence[str]) -> dict[str, Path]:
    """Each party's file, from `FILE` or `NAME=FILE`."""
    files: dict[str, Path] = {}
    for argument in arguments:
        name, path = _name_and_path(argument)
        if not path.exists():
            raise UserError(f"{path}: there is no such file. Check its name and folder.")
        if name in files:
            raise UserError(
                f'{files[name]} and {path} would both be the party "{name}". '
                f"Give each a name: first={files[name]} second={path}"
            )
        files[name] = path
    return files


def _name_and_path(argument: str) -> tuple[str, Path]:
    """A name can start with "=", and a file's own name can hold one."""
    sign = argument.find("=", 1)
    if Path(argument).exists() or sign in (-1, len(argument) - 1):
        return table_name(argument), Path(argument).expanduser()
    return argument[:sign], Path(argument[sign + 1 :]).expanduser()


def whose(name: str, files: Mapping[str, Path]) -> str | None:
    """The role that a party's name or a file's name stands for."""
    alike = (role for role, path in files.items() if name in (table_name(path), path.name))
    return name if name in files else next(alike, None)


def readings(flags: ReadingFlags, files: Mapping[str, Path]) -> dict[str, dict[str, object]]:
    """Each file's settings, by its role."""
    found: dict[str, dict[str, object]] = {role: {} for role in files}
    for key, values in flags.items():
        for value in values:
            name, sign, setting = value.partition("=")
            if sign and setting and (role := whose(name, files)):
                found[role][key] = setting
            elif sign and name and key != "sheet":
                hint = suggest(name, files)
                raise UserError(f'--{key.replace("_", "-")}: there is no party "{name}". {hint}')
            else:
                found = {role: {key: value} | settings for role, settings in found.items()}
    return found


def ids(flags: Sequence[str], files: Mapping[str, Path]) -> tuple[list[str], dict[str, list[str]]]:
    """The ID's columns, and the names that some files have for them.

    Those are given as `NAME=COLUMN`, or where there are several flags also as `NAME.COLUMN`.
    """
    shared, by_role = [], dict[str, list[str]]()
    for flag in flags:
        parts = (flag.partition(sign) for sign in ("=." if flags[1:] else "="))
        named = ((whose(name, files), column) for name, _, column in parts if column)
        if found := next(((role, column) for role, column in named if role), None):
            by_role.setdefault(found[0], []).append(found[1])
        elif "=" in flag and get_close_matches(name := flag.partition("=")[0], files):
            raise UserError(f'--id: there is no party "{name}". {suggest(name, files)}')
        else:
            shared.append(flag)
    shared = shared or next(iter(by_role.values()), [])
    return shared, {role: columns for role, columns in by_role.items() if columns != shared}
