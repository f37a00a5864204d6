"""A training step as a CUDA graph, so that a small batch does not wait for the host to launch its kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

from oodcast.harness.train.batches import Batch

type Step = Callable[[Batch, Tensor], Tensor]
"""From a batch and the learning rate to the loss. It must never make the host wait."""
WARM_UP = 3


def capture(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record the work without doing it. Each call of the result does it, on what its tensors hold by then."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


def warm_up(work: Callable[[], Tensor]) -> Tensor:
    """Libraries must have made their choices and workspaces before a capture, on a stream other than the default."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        result = work()
    torch.cuda.current_stream().wait_stream(side)
    return result


class Replayed:
    """A step that reads all that varies from tensors of its own. The warm-up steps are real ones."""

    def __init__(self, step: Step) -> None:
        self.step, self.calls = step, 0

    def __call__(self, batch: Batch, lr: float) -> Tensor:
        if not self.calls:
            self.batch = Batch(*(None if part is None else part.clone() for part in batch))  # type: ignore[arg-type]
            self.lr = torch.zeros((), device=batch.inputs.device)
        for own, part in zip(self.batch, batch, strict=True):
            if own is not None and part is not None:
                own.copy_(part)
        self.lr.fill_(lr)
        self.calls += 1
        if self.calls <= WARM_UP:
            return warm_up(self._work)
        if self.calls == WARM_UP + 1:
            self.replay = capture(self._work)
        return self.replay()

    def _work(self) -> Tensor:
        return self.step(self.batch, self.lr)
