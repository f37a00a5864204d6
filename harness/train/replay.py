"""A training step as a CUDA graph, so that a small batch does not wait for the host to launch its kernels."""

import pickle
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from oodcast.harness.errors import describe
from oodcast.harness.train.batches import Batch
from oodcast.harness.train.comparison import steps_agree

PLAIN_STEPS = 4
"""The first warms up, the second is watched for what a graph cannot repeat, and the others check the graph."""


class Replayable(Protocol):
    net: nn.Module

    def __call__(self, batch: Batch, lr: Tensor) -> Tensor: ...

    def state(self) -> list[list[Tensor]]: ...


@cache
def side_stream(index: int) -> torch.cuda.Stream:
    """They are kept, since cuBLAS and the allocator hold memory for every stream that they have met."""
    return torch.cuda.Stream()


@contextmanager
def on_capture_stream() -> Iterator[None]:
    """A graph cannot be captured on the default stream, and libraries must have warmed up where it is."""
    current = torch.cuda.current_stream()
    side = side_stream(0) if current == torch.cuda.default_stream() else current
    side.wait_stream(current)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        current.wait_stream(side)


def capture(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record the work without doing it. Each call of the result does it, on what its tensors hold by then."""
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            result = work()
    except RuntimeError:
        # A failed capture leaves the random generator unusable, until another capture has ended well.
        with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
            torch.zeros(1, device="cuda")
        raise

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


@contextmanager
def host_waits() -> Iterator[list[str]]:
    """Afterwards the list has each place at which the host waited for the GPU."""
    places: list[str] = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode("default")
    places += [f"{each.filename}:{each.lineno}" for each in caught if "called a synchronizing" in str(each.message)]


def host_state(net: nn.Module) -> bytes:
    """What the net's Python code may change in a step. A graph would repeat one step's values for ever."""
    numbers = [value for part in net.modules() for value in vars(part).values() if isinstance(value, int | float)]
    tensors = [id(each) for part in net.modules() for each in (*part.parameters(False), *part.buffers(False))]
    return pickle.dumps((numbers, tensors, random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


class Replayed:
    """A step that reads all that varies from tensors of its own. It stays plain if a graph would not equal it."""

    def __init__(self, step: Replayable) -> None:
        self.step, self.calls, self.refused = step, 0, False
        self.replay: Callable[[], Tensor] | None = None

    @property
    def is_graph(self) -> bool:
        return self.calls > PLAIN_STEPS and not self.refused

    def __call__(self, batch: Batch, lr: Tensor) -> Tensor:
        if self.refused:
            return self.step(batch, lr)
        if not self.calls:
            self.batch = Batch(*(None if part is None else part.clone() for part in batch))  # type: ignore[arg-type]
            self.lr = lr.clone()
        for own, part in zip((*self.batch, self.lr), (*batch, lr), strict=True):
            if own is not None and part is not None:
                own.copy_(part)
        self.calls += 1
        if self.replay and self.is_graph:
            return self.replay()
        work = partial(self.step, self.batch, self.lr)
        with on_capture_stream():
            if self.calls == 1:
                return work()
            return self._watched(work) if self.calls == 2 else self._compared(work)

    def _watched(self, work: Callable[[], Tensor]) -> Tensor:
        before = host_state(self.step.net)
        with host_waits() as places:
            loss = work()
        if places:
            self._refuse(f"it makes the host wait, at {places[0]}")
        elif host_state(self.step.net) != before:
            self._refuse("the net changes its own attributes, or draws random numbers on the host")
        return loss

    def _compared(self, work: Callable[[], Tensor]) -> Tensor:
        try:
            self.replay = self.replay or capture(work)
        except RuntimeError as error:
            self._refuse(f"its capture failed with {describe(error.__context__ or error)}")
            return work()
        losses: list[Tensor] = []
        if not steps_agree(self.replay, lambda: losses.append(work()), self.step.state()):
            self._refuse("the graph gives other weights than the plain step")
        return losses[0]

    def _refuse(self, reason: str) -> None:
        print(f"the training step runs without a CUDA graph: {reason}", flush=True)
        self.refused, self.replay = True, None
