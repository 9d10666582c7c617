"""Each strategy makes the same choices as it did when its trace was pinned.

After a change that is meant to alter a search, run this with SKERRY_PIN_TRACES=1 and read the difference.
"""

import os
import re
import sys
import zlib
from pathlib import Path

import pytest

from skerry.evolve.config.strategies import STRATEGIES
from support.server import Climber, chat
from support.tools import SEED, search, traces, write_files, write_problem

PINNED = Path(__file__).with_name("traces")
SECOND_BLOCK = "\n# EVOLVE-BLOCK-START\ndef bonus():\n    return 0\n# EVOLVE-BLOCK-END\n"
EVALUATOR = """
def evaluate(program{}):
    value = program.value()
    return {{"score": value + program.bonus(), "cases": {{"high": value, "near": -abs(value - 1)}}}}
"""
AGENT = """
import re
text = open("program.py").read()
open("program.py", "w").write(re.sub(r"return (\\S+)", lambda old: f"return {float(old[1]) + 1}", text, count=1))
"""
ANSWERS = {
    "new tests": "```python\nassert value() > 0.5\n```",
    "def select": "```python\ndef select(programs, count):\n    return programs[0], [], ''\n```",
    "def score": "```python\ndef score(program):\n    return program.value()\n```",
}


def scripted():
    climber = Climber()

    def respond(request):
        if answer := next((text for cue, text in ANSWERS.items() if cue in request.prompt), None):
            return chat(answer)
        answer = climber(request)
        for message in (choice["message"] for choice in answer.body["choices"]):
            if (digest := zlib.crc32(message["content"].encode())) % 3 == 0:
                message["content"] = re.sub(r"value\(\):\n.*", f"bonus():\n    return 0.{digest}", message["content"])
        return answer

    return respond


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_follows_its_pinned_trace(strategy, tmp_path, out, server):
    layer = STRATEGIES[strategy]
    evaluator = EVALUATOR.format(", opponents" if strategy == "red-queen" else "")
    toml = 'description = "Raise the number."'
    problem = write_problem(tmp_path / "problem", seed=SEED + SECOND_BLOCK, evaluator=evaluator, toml=toml)
    settings = {"epochs": {"samples": 12}} if "epochs" in layer else {}
    if "agent" in layer:
        settings["agent"] = {"command": f"{sys.executable} {write_files(tmp_path, {'agent.py': AGENT})}/agent.py"}
    server.respond = scripted()
    search(problem, out, server, strategy=strategy, samples=8 if "agent" in layer else 40, concurrency=1, **settings)
    lines = [
        "{id} {operator} island {island} from {parents}: {outcome} {score}".format(**trace)
        + f", prompt {zlib.crc32((trace['prompt'] or '').encode()):08x}\n"
        for trace in traces(out)
    ]
    if os.environ.get("SKERRY_PIN_TRACES"):
        write_files(PINNED, {f"{strategy}.txt": "".join(lines)})
    assert "".join(lines) == (PINNED / f"{strategy}.txt").read_text()
