"""OpenAI's Chat Completions API, which nearly every server speaks."""

from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import Any

from skerry.evolve.models.http.connection import bearer
from skerry.evolve.models.http.stream import Answer, value_in
from skerry.evolve.models.providers.base import Billed, Defaults, Fields, text_parts, token_count
from skerry.evolve.types import Prompt


class ChatCompletions:
    """It reads the variations of Ollama, llama.cpp, vLLM, DeepSeek, Gemini and the gateways too."""

    path = "/chat/completions"
    # max_tokens comes first, because Ollama ignores the newer name without a word.
    limit_names, needs_limit = ("max_tokens", "max_completion_tokens"), False
    defaults: Defaults = MappingProxyType({"stream_options": [{"include_usage": True}], "stream": [True]})
    optional = frozenset({"system", "n", "continue_final_message", "add_generation_prompt"})

    def base_url(self, url: str) -> str:
        return url

    def headers(self, key: str) -> Mapping[str, str]:
        return bearer(key)

    def own_fields(self, body: Mapping[str, Any]) -> Fields:
        return dict(body)

    def prompt_fields(self, model: str, prompt: Prompt, count: int, refused: Set[str]) -> Fields:
        if "system" in refused:
            prompt = Prompt("", f"{prompt.system}\n\n{prompt.user}", prompt.prefill)
        fields: Fields = {"n": count} if count > 1 else {}
        if prompt.prefill:
            fields |= {"continue_final_message": True, "add_generation_prompt": False}
        return {name: value for name, value in fields.items() if name not in refused} | {"messages": prompt.messages}

    def read(self, answer: Answer, event: Any) -> None:
        answer.note(event)
        for position, update in enumerate(value_in(event, "choices", list)):
            choice = answer.choices[value_in(update, "index", int) if answer.is_streamed else position]
            choice.finish_reason = value_in(update, "finish_reason", str) or choice.finish_reason
            message = value_in(update, "delta", dict) or value_in(update, "message", dict)
            answer.append(choice.text, message.get("content"))
            answer.append(choice.reasoning, message.get("reasoning") or message.get("reasoning_content"))
            answer.append(choice.refusal, message.get("refusal"))
            for part in value_in(message, "content", list):
                kind = value_in(part, "type", str) or "text"
                known = {"text": choice.text, "output_text": choice.text, "refusal": choice.refusal}
                piece = value_in(part, "text", str) or value_in(part, kind, str)
                answer.append(known.get(kind, choice.reasoning), piece)

    def billed(self, usage: Mapping[str, Any]) -> Billed:
        given, produced = token_count(usage, "prompt_tokens"), token_count(usage, "completion_tokens")
        if given:  # Gemini counts its thoughts only in the total.
            produced = max(produced, token_count(usage, "total_tokens") - given)
        cached = (
            token_count(usage, "prompt_tokens_details", "cached_tokens")
            or token_count(usage, "prompt_cache_hit_tokens")
            or token_count(usage, "cache_read_input_tokens")
        )
        written = token_count(usage, "prompt_tokens_details", "cache_write_tokens")
        written = written or token_count(usage, "cache_creation_input_tokens")
        reasoning = token_count(usage, "completion_tokens_details", "reasoning_tokens")
        # A part that is larger than its whole shows that this server counts it apart.
        if given and cached + written > given:
            given += cached + written
        if produced and reasoning > produced:
            produced += reasoning
        return Billed(given, produced, cached, written, reasoning)


class OpenRouter(ChatCompletions):
    """Anthropic's models cache only what a request marks, also behind this gateway."""

    optional = ChatCompletions.optional | {"cache_control"}

    def prompt_fields(self, model: str, prompt: Prompt, count: int, refused: Set[str]) -> Fields:
        fields = super().prompt_fields(model, prompt, count, refused)
        if model.startswith("anthropic/") and prompt.breakpoints and not {"system", "cache_control"} & set(refused):
            turn = next(message for message in fields["messages"] if message["role"] == "user")
            turn["content"] = text_parts(prompt, "text", {"cache_control": {"type": "ephemeral"}})
        return fields
