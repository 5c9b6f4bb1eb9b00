"""Trains a small model under FSDP on the CPU, for test_distributed.py.

    train.py RANK RANKS MEETING_FILE WORK
"""

import atexit
import os
import signal
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from sluice.torch import load_model, save_file
from sluice.torch.distributed import StorageReader, StorageWriter
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def make_model(seed, device="cpu"):
    torch.manual_seed(seed)
    with torch.device(device):
        layers = torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1)
    return fully_shard(torch.nn.Sequential(*layers), mesh=init_device_mesh("cpu", (ranks,)))


def train(step):
    """Each rank takes the same batch. The gradients are small integers, so their mean is exact."""
    model(torch.ones(2, 5)).sum().backward()
    for parameter in model.parameters():
        parameter.grad.copy_((parameter.detach() * 10 * step).round())
    optimizer.step()
    optimizer.zero_grad()


def state(step):
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "step": step}


def save_whole(name):
    named = {f"{key}.weights": one for key, one in model.named_parameters()}
    for key, one in model.named_parameters():
        named |= {f"{key}.{kind}": optimizer.state[one][kind] for kind in ("exp_avg", "exp_avg_sq")}
    whole = {key: one.full_tensor() for key, one in named.items()}
    if rank == 0:
        save_file(whole, name)


class Failing(dcp.DefaultSavePlanner):
    def resolve_data(self, item):
        if rank == 1 and work == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if rank == 1:
            return torch.empty(1, device="meta")
        return super().resolve_data(item)


def exit_without_finalizing():
    """Exits with 1 after an uncaught exception, as Python does, and otherwise with 0.

    The device mesh keeps Gloo's worker threads alive beyond `destroy_process_group`. A worker that
    frees the tensors of its last collective while Python finalizes aborts the process.
    """
    os._exit(1 if hasattr(sys, "last_value") else 0)


atexit.register(exit_without_finalizing)
rank, ranks, meeting, work = int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=ranks)
model = make_model(0 if work == "save" else 1)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01 if work == "save" else 5.0)
if work == "save":
    train(1)
    train(2)
    dcp.save(state(2), storage_writer=dcp.FileSystemWriter("pytorchs"))
    group = dist.new_group(backend="gloo")
    saving = dcp.async_save(state(2), storage_writer=StorageWriter("run"), process_group=group)
    train(3)
    saving.result()
    save_whole("expected")
elif work == "resume":
    for name, reader in [
        ("own", StorageReader("run")),
        ("by-pytorch", dcp.FileSystemReader("run")),
        ("of-pytorch", StorageReader("pytorchs")),
    ]:
        loaded = state(0)
        dcp.load(loaded, storage_reader=reader)
        set_state_dict(
            model, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"]
        )
        train(loaded["step"] + 1)
        save_whole(f"{name}-{ranks}")
    for device in ("cpu", "meta"):
        model = make_model(2, device)
        load_model(model, "plain")
        model(torch.ones(2, 5))
        model.reshard()
        whole = {key: one.full_tensor() for key, one in model.state_dict().items()}
        if rank == 0:
            save_file(whole, f"loaded-{device}-{ranks}")
else:
    dcp.save(state(9), storage_writer=StorageWriter("run"), planner=Failing())
dist.destroy_process_group()
