"""How the tasks of one job find their devices and each other."""

import os
import socket
import time
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist
from submitit import JobEnvironment
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from oodcast.harness.runtime.devices import pick_device, require_given_gpu
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.store.files import read_json, write_json

MEETING = timedelta(minutes=10)
PATIENCE = timedelta(hours=12)
"""Ranks score their shares of the meta-sets without a word between them, which can take hours. `Pulse` finds a hang."""


def join_ranks(job: JobEnvironment, folder: Path) -> tuple[Ranks, TCPStore | None]:
    """Rank 0 listens on a port that the kernel picks, so none can be taken, and names it in a file."""
    require_given_gpu()
    ranks = Ranks(pick_device(job.local_rank), job.global_rank, job.num_tasks)
    if ranks.size == 1:
        return ranks, None
    note = folder / f"address-{job.job_id}-{os.environ.get('SLURM_RESTART_COUNT', '0')}.json"
    one_node = job.num_nodes == 1
    if one_node and "lo" in dict(socket.if_nameindex()).values():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    if ranks.leads:
        listener = socket.create_server(("127.0.0.1" if one_node else "", 0))
        host, port = "127.0.0.1" if one_node else socket.gethostname(), listener.getsockname()[1]
        write_json(note, [host, port])
        store = TCPStore(host, port, ranks.size, True, MEETING, master_listen_fd=listener.detach())
        note.unlink()
    else:
        deadline = time.monotonic() + MEETING.total_seconds()
        while note not in folder.iterdir() and time.monotonic() < deadline:  # NFS caches a missing name.
            time.sleep(0.05)
        host, port = read_json(note, tuple[str, int])
        store = TCPStore(host, port, ranks.size, False, MEETING)
    backend = "nccl" if ranks.device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=ranks.rank, world_size=ranks.size, timeout=PATIENCE)
    return ranks, store
