"""Prompts as token ids, and sampled ids as replies, for a model whose tokenizer is at hand."""

from collections.abc import Sequence
from functools import cache

from jinja2 import TemplateError

from skerry.evolve.code.blocks import Layout
from skerry.evolve.config.settings import Settings
from skerry.evolve.operators.completion.functions import FENCE
from skerry.evolve.operators.completion.replies import reply_end
from skerry.evolve.types import Completion, Prompt, Proposal, Tokens
from skerry.rl.models import hub
from skerry.rl.models.hardware import SMALL_MODEL_PARAMETERS

_TERM_TOKENS, _STATEMENT_TOKENS = 20, 64  # how much a function may grow at a stroke
_PROSE_TOKENS = {"small": 256, "large": 4096}  # room for explanation and reasoning


class ChatTemplate:
    def __init__(self, model: str, settings: Settings) -> None:
        config = hub.load_config(model)
        self._tokenizer, self._max_tokens = hub.load_tokenizer(model), settings.sampling.max_tokens
        text_config = config.get_text_config()
        self.context_tokens: int = settings.sampling.context_tokens or min(
            getattr(text_config, "max_position_embeddings", 4096), 32_768
        )
        small = hub.count_parameters(config) < SMALL_MODEL_PARAMETERS
        self.completing = settings.prompt.mode == "completion" or (settings.prompt.mode == "auto" and small)
        self._prose_tokens = _PROSE_TOKENS["small" if small else "large"]
        ends = text_config.eos_token_id
        self.end_id: int = self._tokenizer.eos_token_id
        self._end_ids = {self.end_id, *(ends if isinstance(ends, list) else [ends])}
        self._may_end_function = cache(lambda token: any(mark in self._decode([token]) for mark in "\n`#+-"))

    def encode(self, prompt: Prompt) -> list[int]:
        return self.tokens_of(self._prefix(prompt) + prompt.prefill)

    def tokens_of(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def fits(self, prompt: Prompt) -> bool:
        least = _STATEMENT_TOKENS if prompt.prefill else self._prose_tokens
        return len(self.encode(prompt)) + (self._max_tokens or least) <= self.context_tokens

    def reply_limit(self, proposal: Proposal, prompt_length: int) -> int:
        """A group waits for its longest reply, so the default allows the parent's length and some growth."""
        prefill = proposal.prompt.prefill
        codes = ["".join(Layout.of(parent.source).blocks) for parent in proposal.parents]
        code = max((len(self.tokens_of(code)) for code in codes), default=0)
        if prefill:
            growth = _TERM_TOKENS if "return" in prefill.rpartition("\n")[2] else _STATEMENT_TOKENS
            wanted = max(0, code - len(self.tokens_of(prefill.removeprefix(FENCE)))) + growth
        else:
            wanted = 2 * code + self._prose_tokens if codes else self._prose_tokens // 4
        return min(self._max_tokens or wanted, self.context_tokens - prompt_length)

    def is_finished(self, prompt: Prompt, reply: Sequence[int]) -> bool:
        if reply[-1] in self._end_ids:
            return True
        if not prompt.prefill or not any(map(self._may_end_function, reply[-2:])):
            return False
        return reply_end(prompt.prefill + self._decode(reply), prompt.prefill) is not None

    def completion(self, prompt: Prompt, tokens: Tokens, *, finished: bool, version: int) -> Completion:
        spoken = [token for token in tokens.reply if token not in self._end_ids]
        text = prompt.prefill + self._decode(spoken)
        return Completion(text, not finished, version, len(tokens.prompt), len(tokens.reply), tokens)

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
