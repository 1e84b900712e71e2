"""Says whose each file on a command line is, and how it is to be read."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from pydantic import ValidationError

from fedsiege.errors import UserError, suggest
from fedsiege.settings.files import wording
from fedsiege.settings.table_files import LABELS, SHARED, TableFile, Tables

ReadingFlags = Mapping[str, Sequence[str]]
"""For each of a file's settings, values for all files or, as `NAME=VALUE`, for one."""
_FLAGS = {"files": "FILES", "group_by": "--group", "types": "--type", "own": "--trust"}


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
        return Path(argument).stem, Path(argument).expanduser()
    return argument[:sign], Path(argument[sign + 1 :]).expanduser()


def from_flags(error: ValidationError) -> UserError:
    """Words a mistake in settings that came from the command line."""
    found = error.errors()[0]
    keys = [*found["loc"], *found.get("ctx", {}).get("place", ())]
    own = [str(key) for key in keys if key in (*TableFile.model_fields, "min_gain")]
    key = own[-1] if own else str(keys[0]) if keys else "files"
    text = wording(found).replace("write align: position", "use --by-position")
    text += " It is a fraction: 5 points are 0.05." * (key == "min_gain")
    return UserError(f"{_FLAGS.get(key, '--' + key.replace('_', '-'))}: {text}")


def roles(files: Mapping[str, Path], trained: Tables, used: Sequence[str]) -> dict[str, Path]:
    """Gives each new file the role that a file had in training.

    A file that is named after a role has that role. Of the others, the first is the shared file,
    if training had one. One more can be the file of labels, once no needed file is missing.
    """
    known = trained.sources()
    assigned = {name: path for name, path in files.items() if name in known}
    strangers = [name for name in files if name not in known]
    if SHARED in known and SHARED not in assigned and strangers:
        assigned[SHARED] = files[strangers.pop(0)]
    missing = [party for party in used if trained.role_of(party) not in assigned]
    if LABELS in known and LABELS not in assigned and len(strangers) == 1 and not missing:
        assigned[LABELS] = files[strangers.pop()]
    if strangers:
        raise UserError(
            f'{files[strangers[0]]}: the model has no party "{strangers[0]}". Its parties are '
            f"{', '.join(trained.parties)}. Say whose file this is: "
            f"{(missing or trained.parties)[0]}={files[strangers[0]]}"
        )
    return assigned


def whose(name: str, files: Mapping[str, Path]) -> str | None:
    """The role that a party's name or a file's name stands for."""
    alike = (role for role, path in files.items() if name in (path.stem, path.name))
    return name if name in files else next(alike, None)


def readings(flags: ReadingFlags, files: Mapping[str, Path]) -> dict[str, dict[str, object]]:
    """Each file's settings, by its role."""
    found: dict[str, dict[str, object]] = {role: {} for role in files}
    for key, values in flags.items():
        for value in values:
            name, sign, own = value.partition("=")
            if sign and own and (role := whose(name, files)):
                found[role][key] = own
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
    shared, own = [], dict[str, list[str]]()
    for flag in flags:
        parts = (flag.partition(sign) for sign in ("=." if flags[1:] else "="))
        named = ((whose(name, files), column) for name, _, column in parts if column)
        if found := next(((role, column) for role, column in named if role), None):
            own.setdefault(found[0], []).append(found[1])
        elif "=" in flag and get_close_matches(name := flag.partition("=")[0], files):
            raise UserError(f'--id: there is no party "{name}". {suggest(name, files)}')
        else:
            shared.append(flag)
    shared = shared or next(iter(own.values()), [])
    return shared, {role: columns for role, columns in own.items() if columns != shared}


def as_in_training(
    files: Mapping[str, Path], trained: Tables, flags: ReadingFlags
) -> dict[str, TableFile]:
    """Each file is read as that of its role was, unless a flag says otherwise."""
    earlier, reading = trained.sources(), readings(flags, files)
    if flags.get("id") and len(trained.id) != 1:
        raise UserError("--id: renames an ID of one column. Name the columns as in training.")
    try:
        return {
            role: TableFile.model_validate(
                earlier[role].model_dump() | reading[role] | {"path": path}
            )
            for role, path in files.items()
        }
    except ValidationError as error:
        raise from_flags(error) from None
