"""Reading a program that the user names, as a file or as a folder."""

from pathlib import Path

from skerry.evolve.code.blocks import join_files, split_files
from skerry.evolve.errors import InputError
from skerry.evolve.system.files import read_text


def read_program(path: Path, seed: str, filename: str) -> str:
    """Read a program from a folder with all its files, or from one file that replaces the seed's of that name.

    A file of another name replaces the main file, which a repository with several editable files does not have.
    """
    files = split_files(seed, filename)
    if path.suffix in (".patch", ".diff") and path.suffix != Path(filename).suffix:
        raise InputError(f"{path} is a patch. Give the edited file or folder, which an export holds beside its patch.")
    if path.is_dir():
        return join_files({name: read_text(path / name) for name in files})
    whole = path.resolve().as_posix()
    namesakes = [name for name in files if Path(name).name == path.name]
    namesakes = sorted((name for name in namesakes if whole.endswith(f"/{name}")), key=len)[-1:] or namesakes
    texts = split_files(read_text(path), name := namesakes[0] if len(namesakes) == 1 else filename)
    if len(namesakes) != 1 and list(texts) == [name] and len(files) > 1 and Path(filename).stem != "program":
        raise InputError(f"It is not clear which of these {path} replaces: {', '.join(files)}. Give a whole folder.")
    return join_files(files | texts)
