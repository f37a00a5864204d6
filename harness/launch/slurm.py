"""Jobs under Slurm: an array of packs, any that come before it to spread the scoring, and the reducer."""

import logging
import math
import re
import shlex
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from oodcast.harness.errors import BadInput, WorkFailed
from oodcast.harness.launch.job import Order, run_pack
from oodcast.harness.launch.packs import split_into_packs
from oodcast.harness.launch.snapshot import job_environment
from oodcast.harness.spec.plan import WHOLE, Share, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.launches import Launch
from oodcast.harness.status.queue import slurm_command
from oodcast.harness.store.run import Run

PLACEMENT = ("partition", "qos", "account", "comment", "constraint", "exclude")
GPU_KEYS = ("gpus_per_node", "gpus_per_task", "gres")
MOST_CPUS = 8
"""Unless told, a rank gets its GPU's share of the node's CPUs, up to this many, to decode images with."""
TOO_MANY = re.compile(r"MaxSubmit|job submit limit|Invalid job array specification", re.IGNORECASE)


def resources(cluster: ClusterConfig) -> dict[str, Any]:
    """What each job asks for, in sbatch's terms. Unless told, a task gets a GPU if the partition has any."""
    names = (*PLACEMENT, *GPU_KEYS, "nodes", "cpus_per_task", "cpus_per_gpu", "mem_per_gpu", "mem_per_cpu")
    asked = {name: getattr(cluster, name) for name in names if getattr(cluster, name)}
    told = any(getattr(cluster, key) is not None for key in GPU_KEYS) or re.search(
        "gpu|gres", str(cluster.additional_parameters)
    )
    shares = _cpus_per_gpu(cluster.partition)
    if not told and shares:
        asked["gpus_per_node"] = cluster.ranks_per_node
    if asked.pop("gpus_per_task", None) and "gpu" not in (cluster.gres or ""):
        # Slurm would hide each task's GPU from the others, and NCCL needs to see them all.
        asked["gpus_per_node"] = cluster.gpus
    names_cpus = cluster.cpus_per_task or cluster.cpus_per_gpu or re.search("cpu", str(cluster.additional_parameters))
    if shares and (cluster.gpus or not told) and not names_cpus:
        asked["cpus_per_task"] = min(MOST_CPUS, *shares)
    if cluster.mem_gb:
        asked["mem"] = f"{cluster.mem_gb}GB"
    return asked | {"ntasks_per_node": cluster.ranks_per_node, "time": cluster.timeout_min}


def job_count(cluster: ClusterConfig, trials: int, pack_size: int | None) -> int:
    """Without a pack size, as many jobs as may run at once: more would only wait, and start up again."""
    count = math.ceil(trials / pack_size) if pack_size else min(trials, cluster.array_parallelism)
    limits = dict(re.findall(r"^(MaxArraySize|MaxJobCount)\s*=\s*(\d+)", _ask("scontrol", "show", "config"), re.M))
    if limits:
        count = min(count, max(1, int(limits["MaxArraySize"])), max(1, int(limits["MaxJobCount"]) // 2))
    return count


@cache
def _ask(*command: str) -> str:
    """A fact about the site, or nothing away from it, where a dry run should still work."""
    try:
        return slurm_command(*command)
    except WorkFailed, FileNotFoundError:
        return ""


def check_slurm(run: Run) -> None:
    if not shutil.which("sbatch"):
        raise BadInput("cluster=slurm: sbatch is not on this machine's PATH")
    if re.search(r"[%\\\n:]", str(run.path)):
        raise BadInput("--out: under Slurm, the path may not hold %, a colon, a backslash or a line break")


def submit(launch: Launch, trials: list[Trial], snapshot: Path, count: int, shares: int) -> list[str]:
    """Queue the arrays and the reducer, and return notes for the user.

    Limits on queued jobs can sit on the user, the account or the QOS, and only sbatch knows them all. So a
    refused array is tried again with fewer shares, and then with fewer and longer packs.
    """
    cluster, notes = launch.claim.cluster, []
    while True:
        try:
            jobs = _submit_stages(launch, split_into_packs(launch.plan, trials, count), snapshot, shares)
            break
        except FailedJobError as error:
            shutil.rmtree(launch.logs, ignore_errors=True)
            launch.logs.mkdir()
            if not TOO_MANY.search(str(error)):
                raise BadInput(f"cluster: {complaint(error)}") from error
            if shares > 1:
                shares //= 2
                notes = [f"The site's limit on queued jobs leaves {shares} for the costly scores of each pack."]
                continue
            if count == 1:
                raise WorkFailed(f"Slurm takes no more of your jobs now: {complaint(error)}") from error
            count = max(1, count * 2 // 3)
            notes = [f"The site's limit on queued jobs made the packs longer: there are {count}."]
    launch.save_packs(jobs)
    placement = {name: getattr(cluster, name) for name in PLACEMENT if getattr(cluster, name)}
    asked = placement | {"time": min(60, cluster.timeout_min)} | _after(jobs)
    extra = cluster.additional_parameters
    plain = {key: value for key, value in extra.items() if not re.search("gpu|gres|task|nodes|dependency", key)}
    try:
        _executor_of(launch, snapshot, asked, plain).submit(reduce_job, launch.run)
    except FailedJobError as error:
        notes.append(f"Slurm refused the reducer's job ({complaint(error)}). Use `oodcast reduce` when the sweep ends.")
    return notes


def _submit_stages(launch: Launch, packs: list[list[Trial]], snapshot: Path, shares: int) -> dict[str, list[Trial]]:
    """Each job's pack, by its id. The last stage does whatever the others have left, so none of them must succeed."""
    cluster, jobs = launch.claim.cluster, dict[str, list[Trial]]()
    earlier = [[Share(shares)], [Share(shares, index) for index in range(shares)]] if shares > 1 else []
    for stage in (*earlier, [WHOLE]):
        work = [(pack, share) for pack in packs for share in stage]
        orders = [Order(launch.path, snapshot, [trial.id for trial in pack], share=share) for pack, share in work]
        # A dependency of the user's own holds for the first stage, and so for all.
        extra = {key: value for key, value in cluster.additional_parameters.items() if key != "dependency" or not jobs}
        try:
            array = _executor_of(launch, snapshot, resources(cluster) | _after(jobs), extra).map_array(run_pack, orders)
        except FailedJobError:
            if jobs:
                slurm_command("scancel", *jobs)
            raise
        jobs |= {job.job_id: pack for job, (pack, _) in zip(array, work, strict=True)}
    return jobs


def _after(jobs: dict[str, list[Trial]]) -> dict[str, str]:
    """sbatch's option to wait for the last of the arrays."""
    return {"dependency": f"afterany:{list(jobs)[-1].partition('_')[0]}"} if jobs else {}


def _executor_of(launch: Launch, snapshot: Path, asked: dict[str, Any], extra: dict[str, Any]) -> submitit.Executor:
    # Set after the user's lines, which may load modules that change PYTHONPATH.
    exports = [f"export {key}={shlex.quote(value)}" for key, value in job_environment(snapshot, "").items()]
    exports[0] += "${PYTHONPATH:+:$PYTHONPATH}"
    executor = executor_for(launch.claim.cluster, launch.logs, asked, exports)
    executor.update_parameters(
        job_name=launch.claim.job_name,
        teardown=[
            "status=$?",
            f"note={shlex.quote(str(launch.path))}/requeue-$SLURM_JOB_ID",
            'if [ -f "$note" ]; then job=$(cat "$note"); rm "$note"; scontrol requeue "$job"; fi',
            # Before 24.05, Slurm takes a job that ends within its grace time for finished, and does not requeue it.
            f"note={shlex.quote(str(launch.path))}/terminated-$SLURM_JOB_ID",
            'if [ -f "$note" ]; then job=$(cat "$note"); rm "$note"',
            '  if scontrol -o show job "$job" | grep -q "JobState=RUNNING.*PreemptTime=[0-9]"; then',
            '    scontrol requeue "$job"; fi; fi',
            "exit $status",
        ],
        additional_parameters={"requeue": True} | extra,
    )
    return executor


def executor_for(cluster: ClusterConfig, logs: Path, asked: dict[str, Any], exports: list[str]) -> submitit.Executor:
    logging.getLogger("submitit").setLevel(logging.ERROR)
    if asked.get("cpus_per_task"):  # Since Slurm 22.05, srun does not take this over from sbatch.
        exports = [*exports, f"export SRUN_CPUS_PER_TASK={asked['cpus_per_task']}"]
    executor = submitit.SlurmExecutor(logs, python=cluster.python)
    executor.update_parameters(
        **asked,
        job_name=cluster.name,
        array_parallelism=cluster.array_parallelism,
        signal_delay_s=cluster.signal_delay,
        stderr_to_stdout=True,
        setup=[*(cluster.setup or []), *exports],
        srun_args=["--kill-on-bad-exit=1", *(cluster.srun_args or [])],
        additional_parameters=cluster.additional_parameters,
    )
    return executor


def reduce_job(run: Run) -> None:
    from oodcast.harness.report.files import reduce_run

    reduce_run(run)


def _cpus_per_gpu(partition: str | None) -> list[int]:
    """For each kind of node with GPUs in the partition."""
    chosen, shares = (partition or "").split(","), []
    for line in _ask("sinfo", "--noheader", "--exact", "--format=%P %c %G").splitlines():
        name, cpus, gres = line.split(maxsplit=2)
        gpus = ClusterConfig(gres=re.sub(r"\(.*?\)|:no_consume", "", gres.strip())).gpus
        if gpus and (name.rstrip("*") in chosen if partition else name.endswith("*")):
            shares.append(max(1, int(cpus.rstrip("+")) // gpus))
    return shares


def complaint(error: Exception) -> str:
    return "; ".join(line.removeprefix("sbatch: error: ") for line in str(error).strip().splitlines())
