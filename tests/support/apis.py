"""Answers in OpenAI's Responses API and Anthropic's Messages API, which the makers' own SDKs have checked."""

import json

from anthropic.types import Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from support.server import Answer, stream

_RESPONSE_EVENT, _MESSAGE_EVENT = TypeAdapter(ResponseStreamEvent), TypeAdapter(RawMessageStreamEvent)


def named_events(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def response_document(text, *, thoughts="", reason=None, usage=(1000, 100, 0, 0), **fields):
    given, produced, cached, written = usage
    part = {"type": "output_text", "text": text, "annotations": []}
    document = {
        **{"id": "r", "object": "response", "created_at": 0, "model": "m", "error": None},
        **{"parallel_tool_calls": False, "tool_choice": "auto", "tools": []},
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": [
            {"type": "reasoning", "id": "t", "summary": [{"type": "summary_text", "text": thoughts}]},
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]},
        ],
        "usage": {
            **{"input_tokens": given, "output_tokens": produced, "total_tokens": given + produced},
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
            "output_tokens_details": {"reasoning_tokens": produced // 2},
        },
        **fields,
    }
    Response.model_validate(document)
    return document


def response_events(text, **options):
    last = response_document(text, **options)
    place = {"item_id": "m", "output_index": 1, "content_index": 0, "logprobs": []}
    events = [
        {"type": "response.created", "response": last | {"status": "in_progress", "output": [], "usage": None}},
        *({"type": "response.output_text.delta", "delta": piece, **place} for piece in (text[:3], text[3:])),
        {"type": "response.output_text.done", "text": text, **place},
        {"type": f"response.{last['status']}", "response": last},
    ]
    events = [event | {"sequence_number": number} for number, event in enumerate(events)]
    for event in events:
        _RESPONSE_EVENT.validate_python(event)
    return named_events(events)


def message_document(text, *, thoughts="", reason="end_turn", usage=(1000, 100, 0, 0)):
    given, produced, cached, written = usage
    document = {
        **{"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": reason},
        "content": [{"type": "thinking", "thinking": thoughts, "signature": "s"}, {"type": "text", "text": text}],
        "usage": {
            **{"input_tokens": given - cached - written, "output_tokens": produced},
            **{"cache_read_input_tokens": cached, "cache_creation_input_tokens": written},
        },
    }
    Message.model_validate(document)
    return document


def message_events(text, **options):
    whole = message_document(text, **options)
    start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | {kind: ""}},
            {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: block[kind]}},
            {"type": "content_block_stop", "index": index},
        ]
    usage = {"output_tokens": whole["usage"]["output_tokens"], "input_tokens": None}
    events += [{"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage}]
    events += [{"type": "message_stop"}]
    for event in events:
        _MESSAGE_EVENT.validate_python(event)
    return named_events([events[0], {"type": "ping"}, *events[1:]])


def reply(request, text, **options):
    """The answer in the API and the form that the request asks for."""
    is_message = request.path.endswith("/messages")
    if request.body.get("stream"):
        return stream(*(message_events if is_message else response_events)(text, **options))
    return Answer((message_document if is_message else response_document)(text, **options))
