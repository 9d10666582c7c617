"""Against a real SkyRL server, with the SDK that it allows. `make test-tinker` makes the environment of both."""

import json
import os
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from skerry.evolve.store.adapters import REMOTE
from support.tiny_model import save_tiny_model
from support.tools import cli, query, wait_until, write_files

pytestmark = pytest.mark.tinker
BIN = Path(os.environ.get("SKERRY_TINKER_BIN", ""))
IDS = [1, 9, 8, 9, 7, 2]
REWARD = "def long(outcome, child, parent, new):\n    return outcome == 'truncated'"
ASK = """
import json, sys, tinker
service = tinker.ServiceClient(base_url=sys.argv[1], api_key="tml-none")
sampler = service.create_training_client_from_state(sys.argv[2]).save_weights_and_get_sampling_client()
print(json.dumps(sampler.compute_logprobs(tinker.ModelInput.from_ints(json.loads(sys.argv[3]))).result()))
"""


@contextmanager
def skyrl(model, folder, port):
    backend = {"max_lora_adapters": 4, "max_lora_rank": 8, "shard_attention_heads": False}
    backend |= {"sample_max_num_sequences": 16}  # Each size of batch would be compiled anew.
    command = [BIN / "uv", "run", "--no-project", "-m", "skyrl.tinker.api", "--base-model", model, "--backend", "jax"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--database-url", "sqlite:///tinker.db"]
    command += ["--checkpoints-base", folder / "checkpoints", "--backend-config", json.dumps(backend)]
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "UV_OFFLINE": "1", "UV_PYTHON": BIN / "python"}
    environment["JAX_COMPILATION_CACHE_DIR"] = str(folder / "compiled")
    url, process = f"http://127.0.0.1:{port}", subprocess.Popen(command, cwd=folder, env=environment, process_group=0)

    def is_up():
        assert process.poll() is None
        with suppress(OSError), urllib.request.urlopen(f"{url}/api/v1/healthz", timeout=5):
            return True

    try:
        wait_until(is_up)
        yield url
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def logprobs(network):
    with torch.no_grad():
        return network(torch.tensor([IDS])).logits[0, :-1].log_softmax(-1)


def test_a_rewarded_reply_grows_likelier_across_a_kill_of_the_run_and_of_the_server(problem, out, tmp_path):
    model = save_tiny_model(tmp_path / "model", kind="qwen3", tie_word_embeddings=True)
    write_files(tmp_path, {"own.py": REWARD})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = ["preset=tiny-model", "edits.constants=0", "edits.expression=0", "sampling.max_tokens=3"]
    settings += [f"rl.reward={tmp_path}/own.py:long", "rl.lora_rank=8", "rl.learning_rate=0.003", "rl.check_parents=0"]
    skerry = [BIN / "python", "-P", "-m", "skerry"]

    def rewards():
        rows = query(out, "SELECT stats FROM updates ORDER BY version") if (out / "adapters").exists() else []
        return [json.loads(stats)["reward"] for (stats,) in rows]

    with skyrl(model, tmp_path, port) as url:
        run = ["run", problem, "--out", out, "--model", f"tinker:{model}", "--api-base", url, "--samples", "480"]
        with subprocess.Popen([*skerry, *run, *(f"--set={setting}" for setting in settings)]) as process:
            wait_until(lambda: len(rewards()) >= 6 or process.poll() is not None, 400)
            process.kill()
    before = rewards()
    assert len(before) >= 6
    first = json.loads(query(out, "SELECT stats FROM updates WHERE version = 1")[0][0])
    assert first["mismatch"] < 0.02 and abs(first["kl"]) < 0.02
    with skyrl(model, tmp_path, port) as url:
        assert "tinker<0.28" in cli("export", out, "--adapter", tmp_path / "lora", status=2).stderr
        subprocess.run([*skerry, "resume", out], check=True, timeout=600)
        subprocess.run([*skerry, "export", out, "--adapter", tmp_path / "lora"], check=True, timeout=200)
        state = json.loads((max((out / "adapters").iterdir()) / REMOTE).read_text())["state"]
        asking = [BIN / "python", "-c", ASK, url, state, json.dumps(IDS)]
        served = subprocess.check_output(asking, env=os.environ | {"TINKER_TELEMETRY": "0"}, timeout=200)

    after = rewards()[len(before) :]
    print("The mean reward of each update:", before, after)
    assert fmean(after[-3:]) > fmean(before[:2]) + 0.1
    assert len(list((tmp_path / "checkpoints").rglob("skerry-*.tar.gz"))) <= 2 * 6
    base = logprobs(AutoModelForCausalLM.from_pretrained(model))
    trained = logprobs(PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model), tmp_path / "lora"))
    assert (trained - base).abs().mean() > 0.1
    ours = trained.gather(1, torch.tensor(IDS[1:])[:, None])[:, 0].tolist()
    assert ours == pytest.approx(json.loads(served)[-len(ours) :], abs=0.02)
