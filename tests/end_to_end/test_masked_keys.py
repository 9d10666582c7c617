"""No key reaches a model, a run's folder, an export, the report or the terminal."""

import os
import sqlite3
import subprocess
from contextlib import closing

import tomli_w

from skerry.evolve.store.texts import Texts
from support.repositories import write_repository
from support.server import Server, chat
from support.tools import cli, cli_json, traces, write_files, write_problem

KEYS = {
    "OPENAI_API_KEY": "sk-3Vb8Nc1Hd6Kf3Zq7Lm2Xw9Rt4",
    "GATEWAY": "gw-6Yh2Uj7Ik4Ol9Pq1As5Df8",
    "SERVICE_TOKEN": "tk-9Mn4Bv7Cx2Zl5Kj8Hg1Fd6",
}
PASSWORD, IN_A_FILE = "pw-2Wd5Ef8Rg1Th4Yj7", "live-5Qa8Ws1Ed4Rf7Tg0Yh3Uj"
ENVIRONMENT = os.environ | KEYS | {"DATABASE_URL": f"postgres://ada:{PASSWORD}@db/main"}
ALL = " ".join([*KEYS.values(), PASSWORD])


def leaks(*texts):
    whole, values = "\n".join(texts), (*KEYS.values(), PASSWORD, IN_A_FILE)
    return [value for value in values if any(value[at : at + 8] in whole for at in range(len(value) - 7))]


def all_in(folder):
    """Every file's text, and every compressed text of a run."""
    texts = [path.read_bytes().decode("latin-1") for path in folder.rglob("*") if path.is_file()]
    for path in folder.rglob("run.db"):
        with closing(sqlite3.connect(path)) as connection:
            Texts(connection)
            texts += [text for (text,) in connection.execute("SELECT unpacked(key) FROM texts")]
    return "\n".join(texts)


def shown_of(run):
    """Export and report a run beside its folder, with no key at hand that a later mask could rely on."""
    out = run.parent
    commands = [
        ("export", run, "--to", out / "export", "--traces", out / "traces.jsonl"),
        ("report", run, "--to", out / "report.html"),
    ]
    return "".join(done.stdout + done.stderr for done in (cli(*words) for words in commands))


def test_the_keys_of_the_environment_are_masked_everywhere_and_a_resume_gets_them_back(tmp_path):
    evaluator = f"""
        import os
        def evaluate(program):
            keys = " ".join(os.environ[name] for name in {[*KEYS, "DATABASE_URL"]})
            print(keys)
            value = program.value()
            feedback = "x" * 3985 + keys if value % 2 else keys
            return {{"score": value, "feedback": feedback, keys: keys, "solution": [keys], "cases": {{keys: value}}}}
        """
    settings = {"description": ALL, "api": {"key_env": "GATEWAY"}, "sandbox": {"env": ["SERVICE_TOKEN"]}}
    seed = f"# {ALL}\ndef value():\n    return 0\n"
    problem = write_problem(tmp_path / "problem", seed=seed, evaluator=evaluator, toml=tomli_w.dumps(settings))
    bodies = [
        f"return len({KEYS['OPENAI_API_KEY']!r})\n    # {'long ' * 500}",
        "import os\n    print(keys := os.environ['SERVICE_TOKEN'] * 200)\n    raise ValueError(keys)",
        "return 101",
        "return 102",
    ]
    replies = iter(f"I saw {ALL}.\n```python\ndef value():\n    {body}\n```" for body in bodies)
    run, token = tmp_path / "out" / "run", KEYS["SERVICE_TOKEN"]
    with Server(lambda _: chat(next(replies))) as server:
        words = ["--api-base", server.url, "--samples", 3, "--set", "concurrency=1", "--set", f"api.body.user={token}"]
        first = cli("run", problem, "--out", run, *words, env=ENVIRONMENT)
        cli("hint", run, f"Try {token}", env=ENVIRONMENT)
        second = cli("resume", run, "--samples", 4, env=ENVIRONMENT)
        without = {name: value for name, value in ENVIRONMENT.items() if name != "SERVICE_TOKEN"}
        refusal = cli("resume", run, "--samples", 5, env=without, status=2)
    scored = cli("eval", problem, env=ENVIRONMENT)

    assert [(one.key, one.body["user"]) for one in server.requests] == [(KEYS["GATEWAY"], token)] * 4
    assert "api.body.user held a key" in refusal.stderr and "Set SERVICE_TOKEN again" in refusal.stderr
    attempts = {trace["id"]: trace for trace in traces(run)}
    assert attempts[1]["score"] == len("***$OPENAI_API_KEY***") and "***$OPENAI_API_KEY***" in attempts[1]["source"]
    assert [attempts[id]["outcome"] for id in (2, 3, 4)] == ["error", "ok", "ok"]
    printed = [done.stdout + done.stderr for done in (first, second, scored)]
    prompts = [str(one.body["messages"]) for one in server.requests]
    assert "***$GATEWAY***" in prompts[-1] and "Changed api" not in second.stderr
    assert not leaks(*printed, *prompts, shown_of(run), all_in(run.parent))


def test_what_an_agent_prints_notes_and_writes_is_masked(tmp_path):
    command = (
        f"echo $OPENAI_API_KEY {KEYS['SERVICE_TOKEN']}; echo $OPENAI_API_KEY > .skerry/notes/key.md; "
        "sed -i \"s/return 0/return len('$OPENAI_API_KEY')/\" program.py"
    )
    problem, run = write_problem(tmp_path / "problem"), tmp_path / "out" / "run"
    (config := tmp_path / "agent.toml").write_text(tomli_w.dumps({"agent": {"command": command}}))
    done = cli("run", problem, "--out", run, "--config", config, "--samples", 1, env=ENVIRONMENT)
    assert traces(run)[-1]["score"] == len("***$OPENAI_API_KEY***")
    assert not leaks(done.stdout, done.stderr, shown_of(run), all_in(run.parent))


def test_a_repository_keeps_its_keys_and_its_patch_applies(tmp_path):
    private = dict.fromkeys([".env.local", ".envrc", "secrets.json", ".npmrc", "id_rsa"], "private words")
    library = (
        "from local_settings import API_KEY\n\ndef value():\n"
        f"    own = {KEYS['SERVICE_TOKEN']!r}\n    assert len(own) == 25\n    return len(API_KEY) * 0\n"
    )
    files = {".gitignore": "local_settings.py\n", "local_settings.py": f"API_KEY = {IN_A_FILE!r}\n", "lib.py": library}
    files |= private | {"bench.py": "import lib\nprint('score:', lib.value())\n"}
    problem = write_repository(tmp_path, files, "lib.py:value", metric="score: (.*)", include="local_settings.py")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path / "repo", check=True)
    edits = iter(
        [
            "raise ValueError([open(name).read() for name in __import__('os').listdir() if 'git' not in name])",
            "return len(API_KEY)",
        ]
    )
    reply = "<<<<<<< SEARCH\n    return len(API_KEY) * 0\n=======\n    {}\n>>>>>>> REPLACE"
    run = tmp_path / "out" / "run"
    with Server(lambda _: chat(reply.format(next(edits)))) as server:
        words = ["--api-base", server.url, "--samples", 2, "--set", "concurrency=1", "--set", "workers=1"]
        done = cli("run", problem, "--out", run, *words, env=ENVIRONMENT)
    cli("export", run, "--patch", patch := run.parent / "best.patch", env=ENVIRONMENT)
    subprocess.run(["git", "apply", patch], cwd=tmp_path / "repo", check=True)

    assert (tmp_path / "repo" / "lib.py").read_text() == library.replace(" * 0", "")
    everything = "\n".join([done.stdout, done.stderr, *(one.prompt for one in server.requests), all_in(run.parent)])
    assert "import lib" in traces(run)[-2]["feedback"]
    assert not leaks(everything) and "private words" not in everything


def test_a_candidate_in_another_engines_folder_cannot_read_its_credentials(tmp_path):
    names = [".env.local", "secrets.json", "keys/id_rsa", ".git/config"]
    evaluator = f"""
        import os
        def evaluate(path):
            def read(name):
                try:
                    return open(os.path.join(os.path.dirname(__file__), name)).read() == "private"
                except OSError:
                    return False
            return {{"combined_score": sum(map(read, {names})), "data": float(read("data.txt"))}}
        """
    files = {"initial_program.py": "x = 1\n", "evaluator.py": evaluator}
    problem = write_files(tmp_path / "problem", files | dict.fromkeys([*names, "data.txt"], "private"))
    result = cli_json("eval", problem)
    assert (result["score"], result["metrics"]["data"]) == (0, 1)
    granted = cli("eval", problem, "--json", "--set", f"sandbox.read=['{problem}/secrets.json']")
    assert '"score": 1.0' in granted.stdout and "names them: .env.local, keys/id_rsa." in granted.stderr
