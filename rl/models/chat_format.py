"""A tokenizer's chat template as text, and whether it makes the model think before it answers."""

import difflib
import inspect
import re
from collections.abc import Mapping
from typing import Any

from jinja2 import TemplateError

from skerry.evolve.errors import InputError

_SWITCHES = ("enable_thinking", "thinking")
THINK, _THOUGHT = "<think>", "</think>"
_CHANNEL, _FINAL_CHANNEL = "<|channel|>", "<|channel|>final<|message|>"


class ChatFormat:
    """Renders prompts with `sampling.template_options`."""

    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self._tokenizer, self._options = tokenizer, options
        self._source: str = tokenizer.get_chat_template() if tokenizer.chat_template else ""
        if taken := options.keys() & {"messages", *inspect.signature(tokenizer.apply_chat_template).parameters}:
            raise InputError(f"sampling.template_options cannot set {min(taken)}, which Skerry decides itself.")
        if unread := options.keys() - (names := set(re.findall(r"\w+", self._source))):
            raise InputError(
                f"The chat template of {tokenizer.name_or_path} never reads {min(unread)}, which "
                f"sampling.template_options sets. {_nearest(min(unread), names)}"
            )
        usual, on, off = (self._render("system", "user", thinking) for thinking in (None, True, False))
        if on != off:
            self.thinks = usual != off
        else:
            marked = any(marker in self._source for marker in (_THOUGHT, THINK, "[THINK]", _CHANNEL))
            self.thinks = marked and not usual.rstrip().endswith(_THOUGHT)

    def prompt(self, system: str, user: str) -> str:
        """The text after which the model writes its reply, which may begin with its thoughts."""
        return self._render(system, user, None)

    def prompt_for_answer(self, system: str, user: str) -> str:
        """The text after which the answer follows at once, as a prefill or an example to imitate does."""
        text = self._render(system, user, False if self.thinks else None)
        if text.rstrip().endswith(THINK):
            return f"{text}\n{_THOUGHT}\n\n"
        return text + (_FINAL_CHANNEL if _FINAL_CHANNEL in self._source and text.endswith("<|start|>assistant") else "")

    def after_answer(self) -> str:
        """What the template writes after an answer, to end the model's turn."""
        if not self._source:
            return ""
        return self._chat({"user": "user", "assistant": "42"}, self._options).rpartition("42")[2]

    def _render(self, system: str, user: str, thinking: bool | None) -> str:
        joined = f"{system}\n\n{user}"
        if not self._source:
            return f"{joined}\n\n"
        switches = {} if thinking is None else dict.fromkeys(_SWITCHES, thinking)
        options = {**self._options, **switches, "add_generation_prompt": True}
        try:
            return self._chat({"system": system, "user": user}, options)
        except InputError:  # Some templates refuse a system message.
            return self._chat({"user": joined}, options)

    def _chat(self, turns: Mapping[str, str], options: Mapping[str, Any]) -> str:
        messages = [{"role": role, "content": content} for role, content in turns.items()]
        try:
            return str(self._tokenizer.apply_chat_template(messages, tokenize=False, **options))
        except (TemplateError, TypeError) as error:
            hint = " Check sampling.template_options." if self._options else ""
            raise InputError(f"The chat template of {self._tokenizer.name_or_path} fails: {error}.{hint}") from None


def _nearest(name: str, names: set[str]) -> str:
    close = difflib.get_close_matches(name, names, n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else "Leave it out."
