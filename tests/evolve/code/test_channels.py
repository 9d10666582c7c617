import pytest

from skerry.evolve.code.reasoning import answer_of
from skerry.evolve.errors import NoEdit

DRAFT, ANSWER = "Try this.\n```python\nx = 1\n```\n", "```python\nx = 2\n```"
ANALYSIS, NEXT = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"


@pytest.mark.parametrize(
    "reply",
    [
        ANALYSIS + DRAFT + NEXT + FINAL + ANSWER,
        ANALYSIS + DRAFT + NEXT + FINAL + ANSWER + "<|return|>\n",
        "<|start|>assistant" + ANALYSIS + "```python\nleft open" + NEXT + FINAL + ANSWER + "<|end|>",
        ANALYSIS + DRAFT + NEXT + "<|channel|>commentary<|message|>" + DRAFT + NEXT + FINAL + ANSWER,
        ANALYSIS
        + f"I answer after {FINAL}.\n"
        + DRAFT
        + NEXT
        + "<|channel|>final <|constrain|>code<|message|>"
        + ANSWER,
        "\n" + FINAL + ANSWER + NEXT + ANALYSIS + DRAFT,
        DRAFT + NEXT + FINAL + ANSWER,
        DRAFT.rstrip() + NEXT + FINAL + ANSWER,
        "analysis" + DRAFT + "assistantfinal" + ANSWER,
    ],
)
def test_only_the_final_channel_is_read(reply):
    assert answer_of(reply) == ANSWER


@pytest.mark.parametrize("rest", ["", "<|end|>", NEXT + "<|channel|>commentary<|message|>" + DRAFT])
def test_a_draft_without_a_final_channel_is_no_answer(rest):
    with pytest.raises(NoEdit, match="inside its reasoning"):
        answer_of(ANALYSIS + DRAFT + rest)


@pytest.mark.parametrize("form", ["{}", "```python\n{}```", "<<<<<<< SEARCH\nx\n=======\n{}>>>>>>> REPLACE"])
@pytest.mark.parametrize("program", [f'marker = "{NEXT}{FINAL}"\n', 'analysis = "assistantfinal"\n'])
def test_markers_in_a_program_stay(form, program):
    reply = form.format(program)
    assert answer_of(reply) == reply


@pytest.mark.parametrize(
    ("start", "end"), [("<thought>", "</thought>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")]
)
def test_a_draft_in_another_models_tags_is_not_the_answer(start, end):
    draft, answer = "```python\nx = 1\n```", f"```python\nx = '{end}'\n```"
    assert answer_of(f"{start}\n{draft}\n{end}{answer}") == answer
    assert answer_of(f"<think>a</think>\n{start}b{end}{answer}") == answer
    assert answer_of(answer) == answer
    with pytest.raises(NoEdit, match="inside its reasoning"):
        answer_of(f"{start}\n{draft}")
