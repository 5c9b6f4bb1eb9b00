"""`torch.distributed.checkpoint` with Sluice's writer and reader, and mixed with PyTorch's."""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import safetensors.torch
import sluice
import torch
import torch.distributed.checkpoint as dcp
from helpers import assert_same, bits_of, fails
from sluice.torch.distributed import StorageReader, StorageWriter
from test_torch import tensors_of_all_types

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def on_ranks(ranks, work):
    """Returns the exit code and the error output of each rank."""
    meeting = Path(tempfile.mkdtemp(dir="."), "meeting").absolute()
    program = [sys.executable, Path(__file__).with_name("train.py")]
    jobs = [
        subprocess.Popen([*program, str(rank), str(ranks), meeting, work], stderr=subprocess.PIPE)
        for rank in range(ranks)
    ]
    try:
        errors = [job.communicate(timeout=300)[1].decode() for job in jobs]
    finally:
        for job in jobs:
            job.kill()
    return [(job.returncode, text) for job, text in zip(jobs, errors)]


def succeed(ranks, work):
    for code, errors in on_ranks(ranks, work):
        assert code == 0, errors


def test_training_resumes_on_other_ranks_after_failed_saves():
    plain = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1))
    sluice.torch.save_model(plain, "plain")
    succeed(2, "save")
    for code, errors in on_ranks(2, "fail"):
        assert code == 1 and "sluice.Error" in errors and "meta tensor" in errors, errors
    assert [code for code, _ in on_ranks(2, "kill")] == [1, -9]
    expected = safetensors.torch.load_file("expected")
    for ranks in (3, 1):
        succeed(ranks, "resume")
        for name in ("own", "by-pytorch", "of-pytorch"):
            assert_same(safetensors.torch.load_file(f"{name}-{ranks}"), expected)
        for device in ("cpu", "meta"):
            assert_same(safetensors.torch.load_file(f"loaded-{device}-{ranks}"), plain.state_dict())


def any_state(device):
    tensors = {name: one.to(device) for name, one in tensors_of_all_types().items()}
    cube = torch.randn(4, 6, 8, device=device)
    tensors |= {"turned": cube.permute(2, 0, 1), "part": cube[1:, ::2], "cube": cube, "tied": cube}
    tensors |= {"wide": cube.to(torch.complex128), "axes": cube.view(2, 2, 2, 3, 2, 2, 2, 1, 1)}
    return {"tensors": tensors, "rest": {"text": "größe", "groups": [{"betas": (0.9, 0.99)}]}}


def blank(state):
    tensors = {
        name: torch.zeros(one.nbytes, dtype=torch.uint8, device=one.device)
        .view(one.dtype)
        .view(one.shape)
        for name, one in state["tensors"].items()
        if one.numel() > 0
    }
    tensors |= {"tied": tensors["cube"], "empty": state["tensors"]["empty"]}
    return {"tensors": tensors, "rest": {"text": "", "groups": [{"betas": ()}]}}


@pytest.mark.parametrize(
    "writer, reader",
    [
        (StorageWriter, StorageReader),
        (StorageWriter, dcp.FileSystemReader),
        (dcp.FileSystemWriter, StorageReader),
    ],
)
def test_any_state_comes_back(device, writer, reader):
    state = any_state(device)
    dcp.save(state, storage_writer=writer("a/run"))
    loaded = blank(state)
    dcp.load(loaded, storage_reader=reader("a/run"))
    assert_same(loaded["tensors"], state["tensors"])
    assert loaded["rest"] == state["rest"]
    other = {"tensors": {"turned": torch.zeros(6, 4, 8, dtype=torch.half, device=device)}}
    other["tensors"]["turned"] = other["tensors"]["turned"].permute(2, 1, 0)
    dcp.load(other, storage_reader=reader("a/run"))
    assert torch.equal(other["tensors"]["turned"], state["tensors"]["turned"].half())


@pytest.mark.parametrize("snapshot", ["pinned", "device"])
def test_a_save_in_the_background_has_the_values_at_the_call(device, snapshot):
    state = {"u": [torch.randn(1 << 20, device=device) for _ in range(4)], "seen": {"a": {1}}}
    expected = [-one for one in state["u"]]
    if device != "cpu":
        torch.cuda._sleep(400_000_000)
    for one in state["u"]:
        one.neg_()
    saving = dcp.async_save(state, storage_writer=StorageWriter("run", snapshot=snapshot))
    for one in state["u"]:
        one.zero_()
    state["seen"]["a"].add(2)
    saving.result()
    dcp.load(state, storage_reader=StorageReader("run"))
    assert list(map(bits_of, state["u"])) == list(map(bits_of, expected))
    assert state["seen"] == {"a": {1}}


def step_in(folder):
    state = {"step": torch.tensor(0)}
    dcp.load(state, storage_reader=StorageReader(folder))
    return state["step"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_last_of_overlapping_saves_wins(is_shared):
    shared = StorageWriter("run")
    for first in range(0, 60, 3):
        states = [{"step": torch.tensor(first + step)} for step in range(3)]
        savings = []
        for state, save in zip(states, [dcp.async_save, dcp.async_save, dcp.save]):
            save = dcp.async_save if first % 2 else save
            savings.append(
                save(state, storage_writer=shared if is_shared else StorageWriter("run"))
            )
        for saving in savings if first % 2 else savings[:2]:
            saving.result()
        assert step_in("run") == first + 2 and len(os.listdir("run")) == 2


def test_one_writer_saves_into_several_folders_at_once():
    writer = StorageWriter("unused")
    savings = [
        dcp.async_save({"step": torch.tensor(step)}, checkpoint_id=str(step), storage_writer=writer)
        for step in range(1, 20)
    ]
    for step, saving in enumerate(savings, 1):
        saving.result()
        assert step_in(str(step)) == step


def test_a_save_replaces_the_earlier_checkpoint_and_nothing_else():
    dcp.save({"u": torch.zeros(3)}, checkpoint_id="run")
    Path("run/notes.safetensors").touch()
    writer, planner = StorageWriter("run"), dcp.DefaultSavePlanner(enable_plan_caching=True)
    names = set()
    for step in range(3):
        dcp.save({"u": torch.full((3,), step)}, storage_writer=writer, planner=planner)
        (data,) = set(os.listdir("run")) - {".metadata", "notes.safetensors"}
        assert safetensors.torch.load_file(f"run/{data}")["00000001 u[0]"].tolist() == [step] * 3
        names.add(data)
    assert len(names) == 3 and len(os.listdir("run")) == 3


def cause_of(call):
    with pytest.raises(dcp.CheckpointException) as caught:
        call()
    return caught.value.failures[0][0]


def test_any_damage_is_found_or_harmless():
    state = {"u": torch.randn(300), "v": torch.arange(50, dtype=torch.int16), "step": 7}
    dcp.save(state, storage_writer=StorageWriter("run"))
    rng, found = random.Random(4), 0
    for file in [*Path("run").iterdir()] * 60:
        whole = file.read_bytes()
        at = rng.randrange(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]
        file.write_bytes(rng.choice([flipped, flipped, whole[:at]]))
        loaded = {"u": torch.zeros(300), "v": torch.zeros(50, dtype=torch.int16), "step": 0}
        try:
            dcp.load(loaded, storage_reader=StorageReader("run"))
            assert loaded.pop("step") == 7
            assert_same(loaded, {name: state[name] for name in "uv"})
        except dcp.CheckpointException as error:
            cause = error.failures[0][0]
            assert isinstance(cause, sluice.Error) and file.name in str(cause)
            found += 1
        file.write_bytes(whole)
    assert found > 80


def test_bad_input_names_its_cause():
    state = {"u": torch.ones(3)}
    with fails("no folder of a file system"):
        StorageWriter("s3://bucket/run")
    with fails("unknown snapshot"):
        StorageWriter("run", snapshot="disk")
    with fails("none/.metadata", "io"):
        StorageReader("none").read_metadata()
    Path("file").touch()
    cause = cause_of(lambda: dcp.save(state, storage_writer=StorageWriter("file/run")))
    assert isinstance(cause, sluice.Error) and "Not a directory" in str(cause)
    with fails("use_collectives=False"):
        dcp.save(state, storage_writer=StorageWriter("run"), use_collectives=False)
    for writer in (StorageWriter, dcp.FileSystemWriter):
        dcp.save(state, storage_writer=writer(writer.__name__))
        (data,) = Path(writer.__name__).glob("[!.]*")
        for harm in (lambda: os.truncate(data, 100), data.unlink):
            harm()
            cause = cause_of(lambda: dcp.load(state, storage_reader=StorageReader(data.parent)))
            assert isinstance(cause, sluice.Error) and data.name in str(cause)
