"""A stand-in for vLLM that samples a real model, with PEFT's adapters and with faults to order."""

import os
import threading
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from skerry.rl.models import lora
from support.server import Answer, Server, error, stream


class FakeVllm(Server):
    """`fault(name, weight)` gives the weight that is served in place of each of an adapter's own."""

    def __init__(self, model, *, fault=lambda _, weight: weight, weights=None, raw_logprobs=False):
        super().__init__(self.answer, [{"id": model, "root": model, "owned_by": "vllm", "max_model_len": 512}])
        self.model, self.adapters, self.fault, self._raw = model, {}, fault, raw_logprobs
        self._network = lora.attach(AutoModelForCausalLM.from_pretrained(weights or model), rank=16, seed=0)
        self._busy = threading.Lock()

    def routes(self):
        return [request.path.rpartition("/")[2] for request in self.requests]

    def answer(self, request):
        route, body = request.path.rpartition("/")[2], request.body
        if route == "load_lora_adapter":
            stored = load_file(Path(body["lora_path"], "adapter_model.safetensors"))
            self.adapters[body["lora_name"]] = {name: self.fault(name, one.clone()) for name, one in stored.items()}
        elif route == "unload_lora_adapter":
            del self.adapters[body["lora_name"]]
        elif route == "completions":
            if body["model"] not in (self.model, *self.adapters):
                return error(404, "no such model")
            with self._busy:
                return stream(*self._events(body), "data: [DONE]\n\n")
        return Answer("Success")

    @torch.no_grad()
    def _events(self, body):
        adapter = self.adapters.get(body["model"], {})
        for name, parameter in self._network.named_parameters():
            if ".default." in name:
                parameter.copy_(adapter.get(name.replace(".default.", "."), 0))
        generator, temperature = torch.Generator().manual_seed(body["seed"]), body["temperature"]
        sequences, events = torch.tensor([body["prompt"]] * body["n"]), []
        running = set(range(body["n"]))
        for step in range(1, body["max_tokens"] + 1):
            logits = self._network(sequences, use_cache=False).logits[:, -1]
            ids = torch.multinomial((logits / (temperature or 1e-6)).softmax(-1), 1, generator=generator)
            sequences = torch.cat([sequences, ids], 1)
            logprobs = (logits / (1 if self._raw else temperature or 1)).log_softmax(-1).gather(1, ids)
            for index in sorted(running):
                stops = ids[index].item() in body.get("stop_token_ids", ())
                finish = "stop" if stops else "length" if step == body["max_tokens"] else None
                tokens = {"token_ids": ids[index].tolist(), "logprobs": {"token_logprobs": logprobs[index].tolist()}}
                events.append({"choices": [{"index": index, "text": "", "finish_reason": finish, **tokens}]})
                running -= {index} if finish else set()
            if not running:
                break
        return events


def install_real_vllm(folder):
    """Variables with which a run finds the CPU build as `vllm`. That build's own `vllm serve` crashes."""
    script = folder / "vllm"
    module = "vllm.entrypoints.openai.api_server"
    script.write_text(f'#!/bin/sh\nshift\nexec "{os.environ["SKERRY_VLLM_PYTHON"]}" -m {module} --model "$@"\n')
    script.chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "VLLM_CPU_KVCACHE_SPACE": "1"}
