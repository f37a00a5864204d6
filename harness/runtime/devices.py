"""Choosing a device, and what differs on a GPU: uploads and rounding."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from oodcast.harness.errors import UnusableGpu, describe


def require_given_gpu() -> None:
    """A job that holds a GPU must not train on the CPU. A cluster for rehearsals has GPUs in name, and no driver."""
    given = os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles")
    if not (given and (shutil.which("nvidia-smi") or Path("/proc/driver/nvidia").exists())):
        return
    try:
        torch.ones(1, device="cuda").add(1).item()
    except Exception as error:  # The kind depends on whether the wheel, the driver or the card is at fault.
        raise UnusableGpu(
            f"torch {torch.__version__} cannot use the GPU that this job was given ({describe(error)}). Install the "
            "wheel for the CUDA version that nvidia-smi shows on that node, or an earlier one for an old card, as in "
            "`pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126`. "
            "A container needs --nv. cluster.gpus_per_node=0 trains on the CPU"
        ) from error


def pick_device(local_rank: int) -> torch.device:
    """One of the GPUs that the job was given. CUDA_VISIBLE_DEVICES stays as Slurm set it."""
    if not torch.cuda.is_available():
        torch.set_flush_denormal(True)  # Weights that decay to nothing would make each step many times slower.
        return torch.device("cpu")
    device = torch.device("cuda", local_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def upload(values: Tensor, device: torch.device) -> Tensor:
    """A copy from ordinary memory would make the host wait for all the work that the GPU has queued."""
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


class ConstantsUploaded(TorchFunctionMode):
    """`torch.tensor(numbers, device=gpu)` goes through `upload`. torchvision's transforms make many such tensors."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if function is torch.tensor and (device := options.pop("device", None)):
            return upload(function(*args, **options), torch.device(device))
        return function(*args, **options)


@contextmanager
def numerics(*, fast: bool) -> Iterator[None]:
    """A GPU computes in TF32 with the kernels that time best, or else in float32 with repeatable kernels."""
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision, cudnn.conv.fp32_precision, cudnn.benchmark, cudnn.deterministic
    matmul.fp32_precision = cudnn.conv.fp32_precision = "tf32" if fast else "ieee"
    cudnn.benchmark, cudnn.deterministic = fast, not fast
    try:
        yield
    finally:
        matmul.fp32_precision, cudnn.conv.fp32_precision, cudnn.benchmark, cudnn.deterministic = before
