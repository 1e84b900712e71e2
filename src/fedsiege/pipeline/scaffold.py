"""Lays the pipeline's files into a new folder."""

import shutil
import subprocess
from pathlib import Path

from fedsiege.errors import UserError
from fedsiege.identity.code import PACKAGE

FILES = (
    "Snakefile",
    "dvc.yaml",
    "params.yaml",
    "workflow",
    "profiles",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
)


def lay_out(folder: Path) -> None:
    """DVC needs a Git repository, so the folder becomes one."""
    packaged = PACKAGE / "_project"
    origin = packaged if packaged.is_dir() else PACKAGE.parents[1]  # a wheel, or a checkout
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise UserError(f"{folder}: already has {', '.join(taken)}. Choose a new folder.")
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (origin / name).is_dir():
            shutil.copytree(origin / name, folder / name)
        else:
            shutil.copyfile(origin / name, folder / name)
    if shutil.which("git"):
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
