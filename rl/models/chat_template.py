"""Prompts as token ids, and sampled ids as replies, for a model whose tokenizer is at hand."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from skerry.evolve.config import defaults
from skerry.evolve.config.presets import TINY_MODEL
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.types import Completion, Prompt, Tokens
from skerry.rl.models import pretrained
from skerry.rl.models.chat_format import THINK, ChatFormat

_SAMPLE_CODE = "def Area(x, y):\n    if x != y:\n\n\treturn {'a': x  * 0.5}  # note\n"


class ChatTemplate:
    """A model's tokenizer and chat template, with the limits on its prompts and replies."""

    def __init__(self, model: str, settings: Settings) -> None:
        config = pretrained.load_config(model)
        self._tokenizer, self._max_tokens = pretrained.load_tokenizer(model), settings.sampling.max_tokens
        self._check_round_trip(model)
        self._format = ChatFormat(self._tokenizer, settings.sampling.template_options)
        self.context_tokens: int = settings.sampling.context_tokens or min(
            getattr(config.get_text_config(), "max_position_embeddings", 4096), defaults.MAX_CONTEXT_TOKENS
        )
        tiny = settings.preset == TINY_MODEL
        self._reasoning_tokens = defaults.TINY_MODEL_REASONING_TOKENS if tiny else defaults.REASONING_TOKENS
        sources = [self._tokenizer, config, config.get_text_config()]
        with suppress(SkerryError):
            sources.append(pretrained.load_generation_config(model))
        ends = [end for source in sources for end in _end_ids_of(source)]
        self.end_ids = set(ends)
        # An example to imitate ends as the template ends a turn, which need not be the tokenizer's own end.
        self._end = [end for end in self._ids_of(self._format.after_answer()) + ends if end in self.end_ids][:1]

    def encode(self, prompt: Prompt) -> list[int]:
        """All that the model sees before its first token, the prefill included."""
        if prompt.prefill:
            return self._encode_for_answer(prompt)
        return self._ids_of(self._format.prompt(prompt.system, prompt.user))

    def encode_pairs(self, pairs: Iterable[tuple[Prompt, str]]) -> Iterator[tuple[list[int], list[int]]]:
        """Prompts and replies to train on. Those that do not fit the context window are left out."""
        for prompt, text in pairs:
            ids, reply = self._encode_for_answer(prompt), self._ids_of(text)
            if not prompt.reply_format.end:
                reply = reply + self._end
            if reply and len(ids) + len(reply) <= self.context_tokens:
                yield ids, reply

    def fits(self, prompt: Prompt) -> bool:
        """Whether the context window holds the prompt and the least room that a reply needs."""
        least = prompt.reply_format.growth_tokens or min(self._reasoning_tokens, self.context_tokens // 4)
        return len(self.encode(prompt)) + (self._max_tokens or least) <= self.context_tokens

    def reply_limit(self, prompt: Prompt, prompt_length: int) -> int:
        """A group waits for its longest reply, so the default allows only the code's length and some growth."""
        code, growth = len(self._ids_of(prompt.reply_format.code)), prompt.reply_format.growth_tokens
        if growth is None:
            wanted = max(2 * code + self._reasoning_tokens, defaults.THINKING_REPLY_TOKENS * self._format.thinks)
        else:
            wanted = max(0, code - len(self._ids_of(prompt.prefill))) + growth
        return min(self._max_tokens or wanted, self.context_tokens - prompt_length)

    def is_finished(self, prompt: Prompt, reply: Sequence[int]) -> bool:
        """Whether the model has ended its reply, or has written all that a prefill asked for."""
        end = prompt.reply_format.end
        return reply[-1] in self.end_ids or bool(end and end(prompt.prefill + self._decode(reply)) is not None)

    def trimmed(self, prompt: Prompt, tokens: Tokens, stopped: bool) -> tuple[Tokens, bool]:
        """A server's reply, and whether it finished. The server cannot see where a prefilled one is complete."""
        if prompt.reply_format.end:
            for end in range(1, len(tokens.reply) + 1):
                if self.is_finished(prompt, tokens.reply[:end]):
                    return Tokens(tokens.prompt, tokens.reply[:end], tokens.logprobs[:end]), True
        return tokens, stopped

    def completions(
        self, prompt: Prompt, replies: Sequence[tuple[Tokens, bool]], version: int, seconds: float
    ) -> list[Completion]:
        """One request's replies, each given with whether it finished. They share the prompt's tokens and the time."""
        # Where the template has opened the thoughts, the reply says so, lest a draft in them pass for an answer.
        opening = prompt.prefill or THINK * self._format.prompt(prompt.system, prompt.user).rstrip().endswith(THINK)
        return [
            Completion(
                text=opening + self._decode([token for token in tokens.reply if token not in self.end_ids]),
                truncated=not finished,
                policy_version=version,
                input_tokens=(len(tokens.prompt) + index) // len(replies),
                output_tokens=len(tokens.reply),
                tokens=tokens,
                seconds=seconds / len(replies),
            )
            for index, (tokens, finished) in enumerate(replies)
        ]

    def _ids_of(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _encode_for_answer(self, prompt: Prompt) -> list[int]:
        return self._ids_of(self._format.prompt_for_answer(prompt.system, prompt.user) + prompt.prefill)

    def _check_round_trip(self, model: str) -> None:
        ids = self._ids_of(_SAMPLE_CODE)
        # A small vocabulary marks what it lacks. The fault to catch here is a silent one.
        pieces = getattr(getattr(self._tokenizer, "backend_tokenizer", None), "model", None)
        if getattr(pieces, "unk_token", None) in self._tokenizer.convert_ids_to_tokens(ids):
            return
        if (text := self._decode(ids)).removeprefix(" ") != _SAMPLE_CODE:
            raise InputError(
                f"The tokenizer of {model} changes code: it turns {_SAMPLE_CODE!r} into {text!r}. "
                "Upgrade transformers, which may be loading it wrongly, or choose another --model."
            )

    def _decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))


def thinks(model: str, settings: Settings) -> bool:
    """Whether the model's template, with the options of these settings, makes it think before it answers."""
    return ChatFormat(pretrained.load_tokenizer(model), settings.sampling.template_options).thinks


def _end_ids_of(source: Any) -> list[int]:
    ends = getattr(source, "eos_token_id", None)
    return [] if ends is None else [ends] if isinstance(ends, int) else list(ends)
