"""How a job that must end and its trainer agree on the moment."""

import threading
from dataclasses import dataclass, field


class Interrupted(BaseException):
    """The job was told to stop, and has saved its checkpoint. It is no `Exception`: no trial has failed."""


@dataclass
class Stop:
    asked: bool = False
    """A plain flag: a signal handler that took a lock could be interrupted by the next signal, and hang."""
    unsaved_work: threading.Lock = field(default_factory=threading.Lock)
    """Held while training. Once the job is asked to stop, it ends as soon as this is free."""
    progressed: bool = False
    """Whether the job has saved any work."""
    chunks: int = 0
    """How many it has trained, by which a job knows that its training moves."""
