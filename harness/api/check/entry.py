"""Running the checks: those of one GPU here or in a job, and under Slurm those of two nodes."""

import socket
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from submitit.core.utils import FailedJobError

from oodcast.harness.api.check.device import CASES, against_the_cpu
from oodcast.harness.api.check.findings import SWEEP, Finding
from oodcast.harness.api.check.nodes import PAUSE_SECONDS, TwoNodes
from oodcast.harness.api.check.speed import speeds
from oodcast.harness.errors import BadInput, WorkFailed, describe
from oodcast.harness.launch import slurm
from oodcast.harness.plan.compose import checked, compose_sweep
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.queue import queued_jobs, slurm_command
from oodcast.harness.store.files import read_json, write_json
from oodcast.harness.store.run import Run

GPU = "one GPU"


def check(overrides: Sequence[str], out: Path, *, quick: bool) -> Iterator[Finding]:
    """The work goes to a new folder in `out`, since a check that reused results would show nothing."""
    if strays := [each for each in overrides if each.lstrip("+").partition("=")[0].split(".")[0] != "cluster"]:
        raise BadInput(f"{strays[0]}: a check takes only keys under cluster")
    _, cluster = checked(compose_sweep(SWEEP, overrides))
    home = out / time.strftime(f"check-%Y%m%d-%H%M%S-{uuid.uuid4().hex[:4]}")
    if cluster.kind == "slurm":
        slurm.check_slurm(Run(home))
    home.mkdir(parents=True)
    print(f"The sweeps and logs of this check are in {home}", flush=True)
    if cluster.kind == "local":
        yield from on_this_machine(home, cluster, quick)
        yield Finding("two nodes", "skipped", "this needs cluster=slurm")
        return
    name = _submit_gpu_job(cluster, home, quick)
    try:
        try:
            yield from TwoNodes(home, overrides, quick=quick).findings()
        except BadInput as refusal:
            yield Finding("two nodes", "FAILED", str(refusal))
        while queued_jobs([name]):
            time.sleep(PAUSE_SECONDS)
    finally:
        slurm_command("scancel", f"--name={name}")
    if home / "gpu.json" in home.iterdir():
        yield from read_json(home / "gpu.json", list[Finding])
    else:
        yield Finding(GPU, "FAILED", f"its job ended with no result: see the log in {home / 'gpu-job'}")


def on_this_machine(home: Path, cluster: ClusterConfig, quick: bool) -> Iterator[Finding]:
    """This process opens the GPU only after its jobs have ended, since a GPU may admit one process at a time."""
    if cluster.gpus_per_node == 0:
        yield Finding(GPU, "skipped", "cluster.gpus_per_node is 0")
    elif not torch.cuda.device_count():
        missing = f"torch {torch.__version__} finds no GPU on {socket.gethostname()}"
        if cluster.gpus or any(Path("/proc/driver/nvidia/gpus").glob("*")):
            yield Finding(
                GPU, "FAILED", f"{missing}: it may need a wheel for this CUDA version, or --nv in a container"
            )
        else:
            yield Finding(GPU, "skipped", missing)
    else:
        try:
            yield from against_the_cpu(home, list(CASES))
            yield from speeds(home, torch.device("cuda"), quick=quick)
        except (WorkFailed, torch.OutOfMemoryError) as error:
            yield Finding(GPU, "FAILED", describe(error))


def _in_a_job(home: Path, cluster: ClusterConfig, quick: bool) -> None:
    """The file always ends with a failure until all is done, since the job may be killed at any moment."""
    found, cut = [], Finding(GPU, "FAILED", f"its job ended early: see the log in {home / 'gpu-job'}")
    for finding in on_this_machine(home, cluster, quick):
        found.append(finding)
        write_json(home / "gpu.json", [*found, cut])
    write_json(home / "gpu.json", found)


def _submit_gpu_job(cluster: ClusterConfig, home: Path, quick: bool) -> str:
    """Give the job's name."""
    alone = replace(cluster, nodes=1, tasks_per_node=1, name=f"oodcast-{home.name}")
    try:
        slurm.executor_for(alone, home / "gpu-job", slurm.resources(alone), []).submit(_in_a_job, home, alone, quick)
    except FailedJobError as error:
        raise BadInput(f"cluster: {slurm.complaint(error)}") from error
    return alone.name
