"""Building an estimator, and calling it so that its failure harms nothing else."""

import math
import random
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from oodcast.estimators import Estimator, Score, create_estimator
from oodcast.harness.code import is_user_code, load_user_object
from oodcast.harness.errors import describe


def build_method(reference: str, options: dict[str, Any]) -> Estimator | Score:
    if not is_user_code(reference):
        return create_estimator(reference, **options)
    method = load_user_object(reference)(**options)
    if not isinstance(method, Estimator | Score):
        raise ValueError(f"{reference} is neither an oodcast.estimators.Estimator nor a Score")
    method.name = str(getattr(method, "name", type(method).__name__))
    return method


class Outcome(NamedTuple):
    values: list[float]
    seconds: float
    error: str


def attempt(call: Callable[[], Any], seed: int, where: str) -> Outcome:
    """Time a call that gives a list of numbers. It is seeded, so its result follows from its input."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    started = time.perf_counter()
    try:
        values = [float(value) for value in call()]
        if not all(map(math.isfinite, values)):
            raise ValueError(f"it gave {values}")
    except (MemoryError, torch.OutOfMemoryError):
        raise  # This says nothing of the estimator, and must not be stored as its result.
    except Exception as error:
        traceback.print_exc()
        return Outcome([], time.perf_counter() - started, f"{describe(error)} ({where})")
    return Outcome(values, time.perf_counter() - started, "")
