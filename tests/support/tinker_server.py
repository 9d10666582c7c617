"""A scripted server for Tinker's protocol, as the current SDK speaks it. A small real network answers."""

import asyncio
import json
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from aiohttp import web
from tinker.proto import tinker_public_pb2 as wire

from skerry.rl.backends.local.decoding import sample_group
from skerry.rl.models import hub, lora


@dataclass
class Training:
    network: object
    optimiser: object


class TinkerServer:
    """`before` sees each request's path and body. It may answer in the server's place, or return a coroutine."""

    def __init__(self, model):
        self.model, self.before = model, lambda path, body: None
        self.trainings, self.samplers, self.checkpoints, self.results = {}, {}, {}, {}
        self.paths, self.keys, self.tokens, self.ids = Counter(), set(), Counter(), count()

    def __enter__(self):
        self._folder, self._loop = tempfile.TemporaryDirectory(), asyncio.new_event_loop()
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._folder.cleanup()

    @property
    def latest(self):
        return list(self.trainings.values())[-1]

    def stored(self, kind="weights"):
        """The names of the checkpoints of one kind."""
        return sorted(path.rpartition("/")[2] for path in self.checkpoints if f"/{kind}/skerry" in path)

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _handle(self, request):
        path, raw = request.match_info["path"].removeprefix("api/v1/"), await request.read()
        body = json.loads(raw) if raw and "json" in request.content_type else raw
        self.paths[path] += 1
        self.keys.add(request.headers.get("X-API-Key"))
        answer = self.before(path, body)
        if (answer := await answer if asyncio.iscoroutine(answer) else answer) is None:
            answer = self._answer(request.method, path, body)
        if isinstance(answer, bytes):
            return web.Response(body=answer, content_type="application/x-protobuf")
        return web.json_response(answer) if isinstance(answer, dict) else answer

    def _answer(self, method, path, body):
        match path.split("/"):
            case ["create_session"]:
                return {"session_id": f"session{next(self.ids)}"}
            case ["create_sampling_session"]:
                return {"sampling_session_id": self._new_sampler(body.get("model_path"))}
            case ["samplers", id]:
                return {"sampler_id": id, "base_model": self.model}
            case ["get_info"]:
                return {"model_id": body["model_id"], "model_data": {"model_name": self.model}}
            case ["retrieve_future"]:
                return self.results[body["request_id"]]
            case ["training_runs", run, "checkpoints", kind, name] if method == "DELETE":
                self._checkpoint(path := f"tinker://{run}/{kind}/{name}")
                del self.checkpoints[path]
                return web.Response(status=204)
            case ["training_runs", run, "checkpoints", *names, "external_weights_urls"]:
                folder = self._checkpoint(f"tinker://{run}/external_weights/{names[-1]}")
                urls = {one.name: f"{self.url}/files/{folder.name}/{one.name}" for one in folder.iterdir()}
                return {"urls": urls, "expires": "2100-01-01T00:00:00Z"}
            case ["files", folder, name]:
                return web.FileResponse(Path(self._folder.name, folder, name))
            case ["session_heartbeat" as name]:
                return {"type": name}
            case [name] if hasattr(self, f"_{name}"):
                self.results[id := f"request{next(self.ids)}"] = getattr(self, f"_{name}")(body)
                sequences = body["num_samples"] if name == "asample" else 0
                return {"request_id": id, "sample_sequence_ids": [f"{id}.{index}" for index in range(sequences)]}
        return {}

    def _network(self, rank=1, seed=0, start=None):
        return lora.attach(hub.load_network(self.model, "cpu", torch.float32), rank=rank, seed=seed, start=start)

    def _checkpoint(self, path):
        if path not in self.checkpoints:
            raise web.HTTPNotFound(text=json.dumps({"detail": "No such checkpoint"}), content_type="application/json")
        return self.checkpoints[path]

    def _new_sampler(self, path):
        self.samplers[id := f"sampler{next(self.ids)}"] = self._network(start=path and self._checkpoint(path))
        return id

    def _new_training(self, body, network):
        optimiser = torch.optim.AdamW([one for one in network.parameters() if one.requires_grad])
        self.trainings[id := f"{body['session_id']}:train:{body['model_seq_id']}"] = Training(network, optimiser)
        return {"model_id": id}

    def _create_model(self, body):
        assert not body["lora_config"]["train_unembed"]
        return self._new_training(body, self._network(body["lora_config"]["rank"], body["lora_config"]["seed"]))

    def _load_weights(self, body):
        answer = self._new_training(body, self._network(start=(folder := self._checkpoint(body["path"]))))
        if body["optimizer"]:
            self.latest.optimiser.load_state_dict(torch.load(folder / "optimiser"))
        return answer

    def _save(self, body, kind):
        training, folder = self.trainings[body["model_id"]], Path(tempfile.mkdtemp(dir=self._folder.name))
        lora.save(training.network, folder)
        torch.save(training.optimiser.state_dict(), folder / "optimiser")
        path = f"tinker://{body['model_id']}/{kind}/{body.get('path') or folder.name}"
        assert path not in self.checkpoints
        self.checkpoints[path] = folder
        return {"path": path}

    def _save_weights(self, body):
        return self._save(body, "weights")

    def _save_weights_external(self, body):
        return self._save(body, "external_weights")

    def _save_weights_for_sampler(self, body):
        saved = self._save(body, "sampler_weights")
        return saved if body.get("path") else {"sampling_session_id": self._new_sampler(saved["path"])}

    @torch.no_grad()
    def _asample(self, body):
        network, options = self.samplers[body["sampling_session_id"]], body["sampling_params"]
        prompt = [token for chunk in body["prompt"]["chunks"] for token in chunk["tokens"]]
        replies = sample_group(
            network,
            prompt,
            count=body["num_samples"],
            max_tokens=options["max_tokens"],
            temperature=options.get("temperature", 1),
            seed=next(self.ids),
            is_finished=lambda ids: ids[-1] in (options.get("stop") or ()),
        )
        self.tokens.update(prefill=len(prompt) * len(replies), sampled=sum(len(one.ids) for one in replies))
        answer = wire.SampleResponse()
        for reply in replies:
            answer.sequences.add(
                stop_reason=wire.STOP_REASON_STOP if reply.finished else wire.STOP_REASON_LENGTH,
                tokens=np.int32(reply.ids).tobytes(),
                logprobs=np.float32(reply.logprobs).tobytes(),
            )
        if body.get("prompt_logprobs"):
            answer.prompt_logprobs = np.float32([np.nan, *_logprobs(network, prompt[:-1], prompt[1:])]).tobytes()
        return answer.SerializeToString()

    def _forward_backward(self, body):
        """As the service does, it sums the loss over all tokens."""
        request, rows = wire.ForwardBackwardRequest.FromString(body), []
        assert request.loss_fn == "cispo"
        bounds = [request.loss_fn_config[f"clip_{side}_threshold"] for side in ("low", "high")]
        for datum in request.data:
            ids = np.frombuffer(datum.model_input[0].encoded_text.tokens, np.int32).tolist()
            inputs = {
                name: torch.tensor(np.frombuffer(one.dense, np.int64 if name == "target_tokens" else np.float32))
                for name, one in datum.loss_fn_inputs.items()
            }
            assert inputs.keys() == {"target_tokens", "logprobs", "advantages"}
            logprobs = _logprobs(self.trainings[request.model_id].network, ids, inputs["target_tokens"])
            if not request.forward_only:
                ratio = (logprobs - inputs["logprobs"]).exp().clamp(*bounds).detach()
                (-(ratio * inputs["advantages"] * logprobs).sum()).backward()
            rows.append(logprobs.detach().numpy())
            self.tokens["trained"] += len(ids)
        offsets = np.cumsum([0, *(row.nbytes for row in rows)]).tobytes()
        values = wire.BatchedTensor(data=np.concatenate(rows).tobytes(), offsets=offsets, dtype=wire.DTYPE_FLOAT32)
        record = wire.ArrayRecord(fields={"logprobs": values}, num_datums=len(rows))
        return wire.ForwardBackwardOutput(loss_fn_output_type="scalar", loss_fn_outputs=[record]).SerializeToString()

    def _optim_step(self, body):
        training, adam = self.trainings[body["model_id"]], body["adam_params"]
        (group,) = training.optimiser.param_groups
        torch.nn.utils.clip_grad_norm_(group["params"], adam["grad_clip_norm"])
        # The local trainer's epsilon lets a test follow both over several steps.
        group |= {"lr": adam["learning_rate"], "betas": (adam["beta1"], adam["beta2"]), "weight_decay": 0}
        training.optimiser.step()
        training.optimiser.zero_grad()
        return {}


def _logprobs(network, ids, targets):
    logits = network(torch.tensor([ids])).logits[0]
    return logits.log_softmax(-1).gather(-1, torch.as_tensor(targets)[:, None])[:, 0]
