"""Finding that a job's ranks hang. NCCL and gloo would wait for hours, since a score may rightly take that long."""

import sys
import threading
import time
from contextlib import suppress

from torch.distributed import DistError, Store  # type: ignore[attr-defined]

from oodcast.harness.runtime.stop import Stop

PERIOD_SECONDS = 1


class Pulse:
    """Each rank adds to a shared count while it moves. When one hangs, the others soon wait, and the count stops.

    A rank moves if its main thread is at another place than before. Outside training it also counts as moving
    unless it waits for the others, since one call of an estimator may last long.
    """

    def __init__(self, store: Store, stop: Stop) -> None:
        self.stop, self.changed = stop, time.monotonic()
        threading.Thread(target=self._beat, args=[store.clone()], daemon=True).start()

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self.changed

    def _beat(self, store: Store) -> None:
        last: object = None
        count = 0
        with suppress(DistError):  # Rank 0 has ended, and the store with it.
            while True:
                time.sleep(PERIOD_SECONDS)
                module, place = _main_threads_place()
                may_last = not (module.startswith("torch.distributed") or self.stop.unsaved_work.locked())
                moved, last = last != (place, self.stop.chunks), (place, self.stop.chunks)
                before, count = count, store.add("pulse", int(moved or may_last))
                if count != before:
                    self.changed = time.monotonic()


def _main_threads_place() -> tuple[str, object]:
    """Its module and its instruction. A frame that was kept would keep tensors and CUDA graphs alive."""
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    return str(frame.f_globals.get("__name__")), (id(frame), frame.f_code, frame.f_lasti)
