"""Fetching an adapter from a Tinker server, as a folder that PEFT loads."""

import json
import shutil
import tarfile
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePosixPath

import httpx
from safetensors import SafetensorError, safe_open

from skerry.evolve.errors import SkerryError, listed
from skerry.evolve.store.adapters import CONFIG, WEIGHTS
from skerry.evolve.system.calls import call_off_loop
from skerry.evolve.system.files import read_text
from skerry.rl.backends.tinker.checkpoint import Checkpoint
from skerry.rl.backends.tinker.service import IS_CURRENT_SDK, Service
from skerry.rl.backends.tinker.trainer import TinkerTrainer

_EXPORT_SECONDS = 3600  # This is the shortest life that the service gives a checkpoint.


async def download(service: Service, trainer: TinkerTrainer, source: Path, base_model: str, folder: Path) -> None:
    """Write the adapter of the checkpoint in `source` to the folder, which gets nothing unless all of it arrives."""
    rest = await service.rest()
    if IS_CURRENT_SDK:
        await trainer.restore(source)
        save = partial(trainer.client.save_weights_external, f"skerry-export-{time.time_ns()}", _EXPORT_SECONDS)
        path = (await service.call(save, "none")).path
        fetch = partial(_fetch_files, (await service.call(partial(rest.get_external_weights_urls, path))).urls)
    else:  # SkyRL needs the older SDK, and knows an archive by the checkpoint's bare name.
        run, name = Checkpoint.read(source).run_and_name
        fetch = partial(_fetch_archive, (await service.call(partial(rest.get_checkpoint_archive_url, run, name))).url)
    with tempfile.TemporaryDirectory() as temporary:
        try:
            await call_off_loop(fetch, draft := Path(temporary))
            _complete_config(draft, base_model)
        except (httpx.HTTPError, tarfile.TarError, SafetensorError, ValueError) as error:
            cause = str(error).partition(" for url")[0]  # The URL is signed.
            raise SkerryError(f"Cannot download the adapter from {service.route.url}: {cause}") from None
        folder.mkdir(parents=True, exist_ok=True)
        for name in (WEIGHTS, CONFIG):
            shutil.copyfile(draft / name, folder / name)


def _fetch_files(urls: Mapping[str, str], folder: Path) -> None:
    for name, path in _adapter_files(list(urls)).items():
        _fetch(urls[path], folder / name)


def _fetch_archive(url: str, folder: Path) -> None:
    _fetch(url, folder / "archive")
    with tarfile.open(folder / "archive") as archive:
        for name, path in _adapter_files([member.name for member in archive if member.isfile()]).items():
            archive.extract(archive.getmember(path).replace(name=name), folder, filter="data")


def _adapter_files(paths: list[str]) -> dict[str, str]:
    by_name = {PurePosixPath(path).name: path for path in paths}
    if not {CONFIG, WEIGHTS} <= by_name.keys():
        raise ValueError(f"it is not in PEFT's layout, and has the files {listed(paths)}")
    return {name: by_name[name] for name in (CONFIG, WEIGHTS)}


def _fetch(url: str, path: Path) -> None:
    with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response, path.open("wb") as file:
        file.writelines(response.raise_for_status().iter_bytes())


def _complete_config(folder: Path, base_model: str) -> None:
    """SkyRL names no layers, and PEFT would then load those of attention's queries and values alone."""
    config = json.loads(read_text(folder / CONFIG))
    with safe_open(folder / WEIGHTS, "numpy") as weights:
        names = [name for name in list(weights.keys()) if ".lora_" in name]
    layers = sorted({name.partition(".lora_")[0].removeprefix("base_model.model.") for name in names})
    config |= {"base_model_name_or_path": base_model, "target_modules": layers, "task_type": "CAUSAL_LM"}
    (folder / CONFIG).write_text(json.dumps(config, indent=2), encoding="utf-8")
