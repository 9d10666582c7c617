"""Downloading and loading a model in another thread, with a status line."""

import io
import threading
from functools import partial
from typing import Any

from tqdm import tqdm  # type: ignore[import-untyped]

from skerry.evolve.system.calls import call_off_loop
from skerry.evolve.system.waiting import Wait, showing
from skerry.rl.backends.local.decoding import Interrupted
from skerry.rl.models import hub
from skerry.rl.models.planning import MemoryPlan


async def load_showing_progress(plan: MemoryPlan, device: str, wait: Wait) -> Any:
    """Download and load a plan's network in a thread, which stops at its next progress if this is cancelled."""
    bars: list[Any] = []
    abandoned = threading.Event()

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})
            bars.append(self)

        def update(self, n: float = 1) -> None:
            if abandoned.is_set():
                raise Interrupted
            super().update(n)

    load = partial(hub.load_network, plan.model, device, plan.work.dtype, quantized=plan.work.quantized, bar=Bar)
    try:
        with showing(wait, "loading", lambda: _describe(plan.model, bars)):
            return await call_off_loop(load)
    finally:
        abandoned.set()


def _describe(model: str, bars: list[Any]) -> str:
    started = [bar for bar in bars if bar.total]
    if not started:
        return f"loading {model}"
    if started[-1].desc.startswith("Loading"):
        return f"loading {model}, {started[-1].n / started[-1].total:.0%} done"
    done, total = max(((bar.n, bar.total) for bar in started if bar.unit == "B"), default=(0, 0))
    return f"downloading {model}, {done / 1e9:.2f} of {total / 1e9:.2f} GB"
