"""Prompts as token ids, and sampled ids as replies, for a model whose tokenizer is at hand."""

from collections.abc import Iterable, Iterator, Sequence

from jinja2 import TemplateError

from skerry.evolve.config import defaults
from skerry.evolve.config.presets import TINY_MODEL
from skerry.evolve.config.settings import Settings
from skerry.evolve.types import Completion, Prompt, Tokens
from skerry.rl.models import hub


class ChatTemplate:
    """A model's tokenizer and chat template, with the limits on its prompts and replies."""

    def __init__(self, model: str, settings: Settings) -> None:
        config = hub.load_config(model).get_text_config()
        self._tokenizer, self._max_tokens = hub.load_tokenizer(model), settings.sampling.max_tokens
        self.context_tokens: int = settings.sampling.context_tokens or min(
            getattr(config, "max_position_embeddings", 4096), defaults.MAX_CONTEXT_TOKENS
        )
        tiny = settings.preset == TINY_MODEL
        self._reasoning_tokens = defaults.TINY_MODEL_REASONING_TOKENS if tiny else defaults.REASONING_TOKENS
        ends = config.eos_token_id
        self._end_id: int = self._tokenizer.eos_token_id
        self._end_ids = {self._end_id, *(ends if isinstance(ends, list) else [ends])}

    def encode(self, prompt: Prompt) -> list[int]:
        """All that the model sees before its first token, the prefill included."""
        return self._ids_of(self._prefix(prompt) + prompt.prefill)

    def encode_pairs(self, pairs: Iterable[tuple[Prompt, str]]) -> Iterator[tuple[list[int], list[int]]]:
        """Prompts and replies to train on. Those that do not fit the context window are left out."""
        for prompt, text in pairs:
            ids, reply = self.encode(prompt), self._ids_of(text) + [self._end_id] * (not prompt.reply_format.end)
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
            wanted = 2 * code + self._reasoning_tokens
        else:
            wanted = max(0, code - len(self._ids_of(prompt.prefill))) + growth
        return min(self._max_tokens or wanted, self.context_tokens - prompt_length)

    def is_finished(self, prompt: Prompt, reply: Sequence[int]) -> bool:
        """Whether the model has ended its reply, or has written all that a prefill asked for."""
        end = prompt.reply_format.end
        return reply[-1] in self._end_ids or bool(end and end(prompt.prefill + self._decode(reply)) is not None)

    def completions(
        self, prompt: Prompt, replies: Sequence[tuple[Tokens, bool]], version: int, seconds: float
    ) -> list[Completion]:
        """One request's replies, each given with whether it finished. They share the prompt's tokens and the time."""
        return [
            Completion(
                text=prompt.prefill + self._decode([token for token in tokens.reply if token not in self._end_ids]),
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

    def _prefix(self, prompt: Prompt) -> str:
        joined = f"{prompt.system}\n\n{prompt.user}"
        if not self._tokenizer.chat_template:
            return f"{joined}\n\n"
        try:
            return self._chat({"system": prompt.system, "user": prompt.user})
        except TemplateError:  # some templates refuse a system message
            return self._chat({"user": joined})

    def _chat(self, turns: dict[str, str]) -> str:
        messages = [{"role": role, "content": content} for role, content in turns.items()]
        return str(self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))

    def _decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))
