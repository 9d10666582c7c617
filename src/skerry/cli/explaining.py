"""The command that explains a run's best program."""

from typing import Annotated

import typer
from typer import Option

from skerry.cli.options import ApiBase, AsJson, Assignments, RunFolder, given_settings, print_json
from skerry.evolve.config.defaults import EXPLAIN_EVALUATIONS
from skerry.terminal import say, warn

app = typer.Typer()


@app.command()
def explain(
    folder: RunFolder,
    evaluations: Annotated[int, Option(metavar="N", help="The most evaluations to spend.")] = EXPLAIN_EVALUATIONS,
    model: Annotated[str | None, Option(metavar="NAME", help="The model that writes an account, or none.")] = None,
    api_base: ApiBase = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Show which of the best program's changes matter, and write it without the others."""
    from skerry.evolve.system.interrupts import run_to_end
    from skerry.explain.explaining import Explainer
    from skerry.explain.layout import FOLDER, RESULT
    from skerry.explain.text import describe

    given, folder = given_settings(None, assignments, model=model, api_base=api_base), folder.expanduser()
    explanation = run_to_end(Explainer(folder, given, warn).explain(evaluations))
    if as_json:
        print_json(explanation)
        return
    smaller = explanation["smaller"] or {}
    written = [folder / name for name in (f"{FOLDER}/{RESULT}", smaller.get("file"), smaller.get("patch")) if name]
    say(f"{describe(explanation)}\n\nEvaluations: {explanation['evaluations']}. Wrote {', '.join(map(str, written))}.")
