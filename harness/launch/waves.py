"""Which trials of a job's pack train together."""

from torch import Tensor

from oodcast.harness.launch.packs import first_wave
from oodcast.harness.runtime.context import Context
from oodcast.harness.spec.plan import Share, Trial
from oodcast.harness.status.launches import Launch
from oodcast.harness.store.files import read_json, write_json
from oodcast.harness.train.wave import train_wave
from oodcast.models import Classifier


class Waves:
    """A file names the wave under way. If the process dies in it, the next one trains those trials one by one."""

    def __init__(self, context: Context, launch: Launch, pack: list[Trial], share: Share) -> None:
        self.context, self.launch, self.file = context, launch, launch.wave_file(pack)
        self.models: dict[str, Classifier] = {}
        """Of the last wave. Those of an earlier one are read from their files."""
        self.under_way = False
        self.waiting: dict[str, Trial] = {}
        """The trials that may yet join a wave."""
        if context.fast_gpu and context.ranks.size == 1 and share.index is None and not launch.is_marked("alone"):
            suspects = read_json(self.file, set[str]) if self.file.exists() else set()
            self.file.unlink(missing_ok=True)
            self.waiting = {trial.id: trial for trial in pack if trial.id not in suspects}

    def model_of(self, trial: Trial) -> Classifier | None:
        """The trial as a wave has trained it, or None if it is to be worked on alone."""
        plan = self.context.plan
        if trial.id in self.waiting and self._is_untrained(trial) and self._is_in_memory(trial):
            alike = (each for each in self.waiting.values() if each.setup == trial.setup)
            wave = first_wave(plan, filter(self._is_untrained, alike))
            if len(wave) > 1:
                print(f"{len(wave)} trials train together", flush=True)
                write_json(self.file, [each.id for each in wave])
                self.under_way = True
                self.models = train_wave(self.context, wave)
                self.under_way = False
                self.file.unlink(missing_ok=True)
            for each in wave:
                del self.waiting[each.id]
        self.waiting.pop(trial.id, None)
        return self.models.pop(trial.id, None)

    def _is_untrained(self, trial: Trial) -> bool:
        return not self.launch.run.trial(trial).training.exists() and self.launch.is_open(trial)

    def _is_in_memory(self, trial: Trial) -> bool:
        """Decoding files for one trial already takes all of a job's CPUs."""
        return isinstance(self.context.sets.images(self.context.plan.suite(trial).train), Tensor)
