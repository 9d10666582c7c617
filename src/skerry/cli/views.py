"""Commands that show runs: report and watch."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from skerry.cli.options import RunFolders
from skerry.evolve.errors import InputError
from skerry.terminal import say, warn

app = typer.Typer()


@app.command()
def report(
    folders: RunFolders,
    to: Annotated[Path | None, Option(metavar="FILE.html", help="Default: report.html in the first folder.")] = None,
    tensorboard: Annotated[Path | None, Option(metavar="DIR", help="Also write the curves for TensorBoard.")] = None,
) -> None:
    """Write one HTML file, which works offline."""
    from skerry.evolve.system import extras
    from skerry.report.curves import write_events
    from skerry.report.page import page_data, page_html

    if tensorboard:
        extras.require("tensorboard", "--tensorboard")
    path = to or folders[0] / "report.html"
    if path.name.startswith("run.db"):
        raise InputError(f"{path} would overwrite a run. Choose another --to.")
    html = page_html(page_data(folders))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, encoding="utf-8")
        if tensorboard:
            write_events(folders, tensorboard)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    say(path)


@app.command()
def watch(
    folders: RunFolders, port: Annotated[int, Option(metavar="N", min=0, max=65535, help="Default: any free one.")] = 0
) -> None:
    """Serve the report live and read-only, on loopback."""
    from skerry.report.server import LiveServer

    for folder in folders:
        if folder.is_file():
            raise InputError(f"{folder} is a file. Name the folder of a run or of a comparison.")
    with LiveServer(folders, port) as server:
        say(f"Watching at http://127.0.0.1:{server.server_port}/ until Ctrl-C.")
        for run in server.data()["runs"]:
            if "empty" in run:
                warn(run["empty"])
        server.serve_forever()
