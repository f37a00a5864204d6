"""Finding that a job's ranks hang. NCCL and gloo would wait for hours, since a score may rightly take that long."""

import sys
import threading
import time
from contextlib import suppress
from types import FrameType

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
        place: tuple[FrameType, int] | None = None
        count = 0
        with suppress(DistError):  # Rank 0 has ended, and the store with it.
            while True:
                time.sleep(PERIOD_SECONDS)
                frame = sys._current_frames()[threading.main_thread().ident or 0]
                waits = frame.f_globals["__name__"].startswith("torch.distributed")
                moved = place != (frame, frame.f_lasti) or not (waits or self.stop.unsaved_work.locked())
                place, before, count = (frame, frame.f_lasti), count, store.add("pulse", int(moved))
                if count != before:
                    self.changed = time.monotonic()
