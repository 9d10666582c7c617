"""Commands that look into a run or steer it, live or stopped: show, add, hint and reject."""

import difflib
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from skerry.cli.options import AsJson, RunFolder, print_json
from skerry.cli.status import describe_rejection
from skerry.evolve.code.blocks import MAX_SOURCE_CHARACTERS, lines_of
from skerry.evolve.errors import InputError, NoEdit
from skerry.evolve.store import inbox, summaries
from skerry.evolve.store.lock import is_locked
from skerry.evolve.store.reader import reading
from skerry.evolve.store.rejections import check_rejectable, rejections
from skerry.evolve.system.files import storable
from skerry.terminal import number, say, table, warn

app = typer.Typer()
MAX_HINT_CHARACTERS, MAX_REASON_CHARACTERS = 4000, 1000
_MAX_CASES_SHOWN = 20
_DASHES_ARE_TEXT = {"ignore_unknown_options": True}  # Further seeds have the ids -1, -2 and so on.


@app.command(context_settings=_DASHES_ARE_TEXT)
def show(
    folder: RunFolder,
    id: Annotated[int | None, Argument(metavar="[ID]", help="An attempt's number. Default: the best.")] = None,
    diff: Annotated[bool, Option("--diff", help="Only its change to its parent.")] = False,
    prompt: Annotated[bool, Option("--prompt", help="Only what the model was asked.")] = False,
    reply: Annotated[bool, Option("--reply", help="Only what the model answered.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show one attempt."""
    parts = [name for name, wanted in {"diff": diff, "prompt": prompt, "reply": reply}.items() if wanted]
    if len(parts) > 1:
        raise InputError("Give only one of --diff, --prompt and --reply.")
    attempt = _attempt(folder, id)
    if as_json:
        print_json(attempt)
    elif not parts:
        say(_summary(attempt))
    elif text := "\n\n".join(filter(None, [attempt["system"] if prompt else "", attempt[parts[0]]])):
        if reply and attempt["prefill"]:
            warn(f"Skerry gave the model this prefill, to begin its reply with:\n{attempt['prefill']}\n\nThe reply:")
        say(text.removesuffix("\n"))
    else:
        warn(f"Attempt {attempt['id']} has no {parts[0]}. Its operator is {attempt['operator']}.")


@app.command()
def add(
    folder: RunFolder, file: Annotated[Path, Argument(metavar="FILE", help="A program, or a folder of its files.")]
) -> None:
    """Add a program of your own to a run. It is scored like any other, and is not a sample."""
    from skerry.evolve.code.replies import apply_source
    from skerry.program_files import read_program

    with reading(folder) as run:
        seed, filename = program.source if (program := run.seed()) else "", run.record.problem.filename
    if len(source := read_program(file, seed, filename)) > MAX_SOURCE_CHARACTERS:
        raise InputError(f"{file} is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters.")
    try:
        inbox.post(folder, "program", apply_source(seed, source, main=filename))
    except NoEdit as error:
        raise InputError(f"{file} cannot be added: {error}.") from None
    say(f"The run scores {file} {_when(folder)}.")


@app.command()
def hint(
    folder: RunFolder,
    text: Annotated[str, Argument(metavar="TEXT", help="What later prompts tell the model.")] = "",
    clear: Annotated[bool, Option("--clear", help="Withdraw the earlier hints.")] = False,
) -> None:
    """Tell the model something, in every later prompt."""
    if not (text := storable(text).strip()) and not clear:
        raise InputError("Give the hint's text, or --clear to withdraw the earlier hints.")
    if len(text) > MAX_HINT_CHARACTERS:
        raise InputError(f"A hint may have {MAX_HINT_CHARACTERS:,} characters. Put longer text in advice.notes.")
    with reading(folder):
        if clear:
            inbox.post(folder, "hint", "")
        if text:
            inbox.post(folder, "hint", text)
    say(f"The run takes this {_when(folder)}.")


@app.command(context_settings=_DASHES_ARE_TEXT)
def reject(
    folder: RunFolder,
    id: Annotated[int, Argument(metavar="ID", help="An attempt's number.")],
    why: Annotated[str, Option(metavar="TEXT", help="Your reason, for the status and the report.")] = "",
) -> None:
    """Withdraw an attempt that you distrust, and the descendants that keep its change."""
    from skerry.engine import rejecting

    if len(why := storable(why).strip()) > MAX_REASON_CHARACTERS:
        raise InputError(f"--why may have {MAX_REASON_CHARACTERS:,} characters, not {len(why):,}. Nothing was changed.")
    if not rejecting.reject(folder, id, why, warn):
        say(f"The run is busy. It withdraws attempt {id} as soon as it can, or else when it is resumed.")
        return
    with reading(folder) as run:
        if not (done := [rejection for rejection in rejections(run) if rejection["id"] == id]):
            check_rejectable(run, id)  # Something happened to it while the request waited, and this says what.
        rows = [["rejected", describe_rejection(rejection)] for rejection in done]
        rows += [["best", f"{number(best.score)} (attempt {best.id})"] for best in run.best(1)]
        say(table(rows))
        if run.policy_version():
            warn("The adapter keeps what it has learned from these attempts so far.")


def _when(folder: Path) -> str:
    return "in a moment" if is_locked(folder) else "when it is resumed"


def _attempt(folder: Path, id: int | None) -> dict[str, Any]:
    with reading(folder) as run:
        ids = summaries.attempt_ids(run)
        if not ids:
            raise InputError(f"{folder} has no seed, and no attempt yet.")
        id = next((best.id for best in run.best(1)), ids[-1]) if id is None else id
        if id not in ids or not (attempt := summaries.attempt_details(run, id)):
            raise InputError(f"{folder} has no attempt {id}. Its attempts go from {ids[0]} to {ids[-1]}.")
        parent = next(iter(attempt["parents"]), None)
        before = None if parent is None else summaries.source_of(run, parent)
    if before is None or attempt["source"] is None:
        return attempt | {"diff": ""}
    texts = (lines_of(before), lines_of(attempt["source"]))
    return attempt | {"diff": "".join(difflib.unified_diff(*texts, f"attempt {parent}", f"attempt {id}"))}


def _withdrawn(result: dict[str, Any]) -> str:
    """What a rejected attempt's result had been."""
    return f"score {number(result['score'])}" if result.get("score") is not None else result.get("outcome") or ""


def _summary(attempt: dict[str, Any]) -> str:
    parents = ", ".join(map(str, attempt["parents"]))
    cases = [f"{name} {number(score)}" for name, score in attempt["cases"].items()]
    if len(cases) > _MAX_CASES_SHOWN:
        cases[_MAX_CASES_SHOWN:] = ["... (--json has all)"]
    rows = {
        "attempt": str(attempt["id"]),
        "operator": attempt["operator"] + (f" ({attempt['model']})" if attempt["model"] else ""),
        "parents": parents,
        "outcome": attempt["outcome"] or "pending",
        "score": "" if attempt["score"] is None else number(attempt["score"]),
        "withdrawn": _withdrawn(attempt.get("withdrawn", {})),
        "metrics": ", ".join(f"{name} {value!s:.200}" for name, value in attempt["metrics"].items()),
        "cases": ", ".join(cases),
        "feedback": attempt["feedback"],
    }
    return f"{table([[name, text] for name, text in rows.items() if text])}\n\n{attempt['source'] or ''}".rstrip()
