"""Compares calls of PyTorch and transformers with and without Sluice, in one run.

`checkpoints` saves and loads the weights of a Llama model with torch.distributed.checkpoint, on one
rank. `pretrained` loads that model with from_pretrained. All files are warm, and every load is
checked. The script needs 8 GB in the current folder.
"""

import argparse
import gc
import os
import shutil
import statistics
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import sluice.torch
import torch
import torch.distributed.checkpoint as dcp
import transformers
from against_array_readers import warm
from sluice.torch.distributed import StorageReader, StorageWriter

Tensors = dict[str, Any]
# The seconds of each round, by what was timed.
Times = dict[str, list[float]]


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def start_timing() -> float:
    """Collects garbage first: a full collection takes as long as a load, and could start inside
    one.
    """
    gc.collect()
    return now()


def seconds_of(work: Callable[[], object]) -> float:
    start = start_timing()
    work()
    return now() - start


def require_equal(found: Tensors, expected: Tensors) -> None:
    """Also zeroes `found`, because the next load may reuse its memory."""
    for name, tensor in expected.items():
        if not torch.equal(found[name], tensor):
            raise ValueError(f"{name} has wrong values")
        found[name].zero_()


def write_durably(values: Any) -> None:
    with sluice.Storage("bytes", "replace") as storage:
        storage.write(values)
        storage.commit()


def compare_checkpoints(state: Tensors, rounds: int) -> Iterator[Times]:
    def by_pytorch(**settings: Any) -> tuple[Any, Any]:
        return dcp.FileSystemWriter("unset", **settings), dcp.FileSystemReader

    source = torch.cat([one.view(-1) for one in state.values()])
    methods = {
        "Sluice": (StorageWriter("unset"), StorageReader),
        "PyTorch": by_pytorch(),
        "PyTorch, pinned staging, 8 threads": by_pytorch(
            thread_count=8, cache_staged_state_dict=source.is_cuda
        ),
    }
    mirror = torch.empty_like(source, device="cpu", pin_memory=source.is_cuda)
    targets = {name: torch.zeros_like(one) for name, one in state.items()}
    times: Times = defaultdict(list)
    for _ in range(rounds):
        times["one copy to pinned memory"].append(seconds_of(partial(mirror.copy_, source)))
        times["one durable write of its bytes"].append(seconds_of(partial(write_durably, mirror)))
        os.remove("bytes")
    # The methods do not alternate, since one would keep the pinned memory that another has just
    # freed.
    for name, (writer, reader) in methods.items():
        if source.is_cuda:
            torch._C._host_emptyCache()
        for _ in range(rounds):
            start = start_timing()
            saving = dcp.async_save({"model": state}, checkpoint_id="saved", storage_writer=writer)
            times[f"{name}: stall"].append(now() - start)
            saving.result()
            times[f"{name}: durable"].append(now() - start)
            warm_all("saved")
            load = partial(dcp.load, {"model": targets}, storage_reader=reader("saved"))
            times[f"{name}: load"].append(seconds_of(load))
            require_equal(targets, state)
            shutil.rmtree("saved")
        yield times
        times.clear()


def compare_pretrained(model: Any, rounds: int) -> Times:
    model.save_pretrained("model")
    warm_all("model")
    device = str(model.device)

    def by_state_dict() -> Any:
        config = transformers.AutoConfig.from_pretrained("model")
        weights = sluice.torch.load_file("model", device)
        return type(model).from_pretrained(
            None, config=config, state_dict=weights, device_map=device
        )

    methods: dict[str, Callable[[], Any]] = {
        "Sluice's from_pretrained": partial(
            sluice.torch.from_pretrained, type(model), "model", device
        ),
        "transformers', given Sluice's load_file": by_state_dict,
        "transformers'": partial(type(model).from_pretrained, "model", device_map=device),
    }
    times: Times = defaultdict(list)
    for _ in range(rounds):
        for name, load in methods.items():
            start = start_timing()
            loaded = load()
            times[name].append(now() - start)
            require_equal(loaded.state_dict(), model.state_dict())
            del loaded
    return times


def warm_all(folder: str) -> None:
    for name in os.listdir(folder):
        warm(f"{folder}/{name}")


def show(times: Times, size: int) -> None:
    for name, (first, *others) in times.items():
        later = statistics.median(others)
        print(
            f"{name:50}{first * 1e3:12.1f}{later * 1e3:12.1f}{size / later / 1e9:8.2f}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=["checkpoints", "pretrained"])
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--layers", type=int, default=32, help="of 101 MB each")
    parser.add_argument("--later-rounds", type=int, default=3)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "torch.distributed is disabled")
    transformers.logging.disable_progress_bar()
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=5504, num_hidden_layers=given.layers
    )
    with torch.device(given.device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    state, rounds = model.state_dict(), 1 + given.later_rounds
    size = sum(one.nbytes for one in state.values())
    print(f"torch {torch.__version__}, transformers {transformers.__version__}")
    print(f"{len(state)} tensors, {size / 1e9:.2f} GB")
    print(f"{'':50}{'first, ms':>12}{'later, ms':>12}{'GB/s':>8}")
    with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
        os.chdir(folder)
        if "pretrained" in given.tables:
            show(compare_pretrained(model, rounds), size)
        if "checkpoints" in given.tables:
            for times in compare_checkpoints(state, rounds):
                show(times, size)


if __name__ == "__main__":
    main()
