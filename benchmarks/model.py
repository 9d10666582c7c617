"""Sampling and training with one shared prompt, against the usual batches, on the default CPU model."""

import time
from collections.abc import Callable
from statistics import median

import torch

from skerry.evolve.config.defaults import CPU_MODEL
from skerry.rl.models import hardware, hub, lora
from skerry.rl.models.decoding import sample_group
from skerry.rl.training.packing import score_replies

GROUP, SAMPLER_PROMPT, SAMPLER_REPLY, TRAINER_PROMPT = 32, 111, 28, 128
TASK = (
    "Find the acceleration of a damped, driven oscillator from its position x, its velocity v and the time t. "
    "It is a sum of a few terms, which may use np.sin, np.cos and np.abs.\n"
)


def compare(what: str, ours: Callable[[int], object], usual: Callable[[int], object], repeats: int = 3) -> None:
    def seconds(work: Callable[[int], object], seed: int) -> float:
        began = time.perf_counter()
        work(seed)
        return time.perf_counter() - began

    shared, separate = map(
        median, zip(*[(seconds(ours, seed), seconds(usual, seed)) for seed in range(repeats)], strict=True)
    )
    print(f"{what}: {shared:.2f} s against {separate:.2f} s, {separate / shared:.1f} times as fast")


def sampling(dtype: torch.dtype) -> None:
    """Both stop a reply at the end of its line. `generate` gets the network as transformers loads it."""
    tokenizer, network = hub.load_tokenizer(CPU_MODEL), hub.load_network(CPU_MODEL, "cpu", dtype)
    stock = type(network).from_pretrained(CPU_MODEL, dtype=dtype)
    prompt = tokenizer.encode(3 * TASK + "def acceleration(x, v, t):\n    return")[-SAMPLER_PROMPT:]
    ends = {tokenizer.eos_token_id, *(id for id in range(len(tokenizer)) if "\n" in tokenizer.decode([id]))}

    def ours(seed: int) -> None:
        sample_group(
            network,
            prompt,
            count=GROUP,
            max_tokens=SAMPLER_REPLY,
            temperature=1,
            seed=seed,
            is_finished=lambda ids: ids[-1] in ends,
        )

    def usual(seed: int) -> None:
        torch.manual_seed(seed)
        options = {"do_sample": True, "top_k": 0, "eos_token_id": sorted(ends), "max_new_tokens": SAMPLER_REPLY}
        stock.generate(torch.tensor([prompt]), num_return_sequences=GROUP, **options)

    compare("Sampling", ours, usual)


def training(dtype: torch.dtype) -> None:
    """The replies are random, so they share nothing but the prompt."""
    model = lora.attach(hub.load_network(CPU_MODEL, "cpu", dtype), rank=16, seed=0)
    torch.manual_seed(0)
    prompt = torch.randint(100, 40_000, (TRAINER_PROMPT,)).tolist()
    replies = [torch.randint(100, 40_000, (length,)).tolist() for length in torch.randint(4, 25, (GROUP,)).tolist()]

    def ours(_: int) -> None:
        torch.cat(score_replies(model, prompt, replies).logprobs).mean().backward()

    def usual(_: int) -> None:
        for start in range(0, GROUP, 8):  # eight at a time, to fit a laptop's memory
            rows = [torch.tensor(prompt + reply) for reply in replies[start : start + 8]]
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            labels = ids.masked_fill((ids == 0) | (torch.arange(ids.shape[1]) < TRAINER_PROMPT), -100)
            model(ids, attention_mask=ids != 0, labels=labels).loss.backward()

    compare("Training", ours, usual, repeats=1)


if __name__ == "__main__":
    precision = hardware.choose_dtype("auto", "cpu")
    print(f"{precision}, {torch.get_num_threads()} threads")
    sampling(precision)
    training(precision)
