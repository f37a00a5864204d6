"""`oodcast train`: one trial as a plain Hydra app, so that Hydra's own multirun and launchers work."""

import atexit
import os
import sys
import traceback
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from oodcast.harness.errors import BadInput
from oodcast.harness.plan.compose import built_in, composed, key_errors
from oodcast.harness.spec.settings import ClusterConfig, SweepConfig, setting
from oodcast.harness.store.run import Run


@dataclass(kw_only=True)
class TrialConfig(SweepConfig):
    seed: int = setting(0, at_least=0)
    out: str | None = None
    """A folder for the trial's files that other trials may share. By default, the job's own is a run folder."""


ConfigStore.instance().store(name="trial_schema", node=TrialConfig, replace=True)


def train(config: DictConfig) -> float:
    """Give the training loss, for sweepers that want a number to minimise."""
    from submitit import JobEnvironment

    from oodcast.harness.launch.rendezvous import join_ranks
    from oodcast.harness.launch.snapshot import from_snapshot, read_code, take_snapshot
    from oodcast.harness.launch.work import work_on
    from oodcast.harness.plan.build import make_plan
    from oodcast.harness.runtime.context import Context
    from oodcast.harness.runtime.devices import pick_device
    from oodcast.harness.runtime.ranks import Ranks
    from oodcast.harness.store.labels import save_labels
    from oodcast.harness.store.records import read_summary

    settings = OmegaConf.masked_copy(config, [str(key) for key in config if key not in ("seed", "out")])
    sweep = composed(OmegaConf.to_container(settings))
    if sweep.search != OmegaConf.structured(SweepConfig).search or config.seed < 0:
        raise BadInput("`oodcast train` takes a seed of 0 or more and no search settings: use -m, or `oodcast run`")
    home = Path(HydraConfig.get().runtime.output_dir)
    run = Run(Path(config.out).resolve() if config.out else home)
    plan, loader = make_plan("train", sweep, run, seeds=[config.seed])
    if len(plan.trials) > 1:
        raise BadInput("data.holdout: name the domain that this trial leaves out")
    (trial,) = plan.trials
    ranks = join_ranks(JobEnvironment(), home)[0] if "SUBMITIT_EXECUTOR" in os.environ else Ranks(pick_device(0))
    try:
        if ranks.leads and not run.plan_file.exists():
            run.check_usable()
            run.save(plan, ClusterConfig())
        ranks.on_rank_zero(lambda: save_labels(run, loader.sets.values()))
        if not ranks.on_rank_zero(lambda: run.is_done(plan, trial)):
            snapshot = ranks.on_rank_zero(lambda: take_snapshot(run, read_code(plan)))
            work_on(
                Context(
                    run=run,
                    plan=from_snapshot(plan, snapshot),
                    ranks=ranks,
                    fast_gpu=ranks.device.type == "cuda",
                    read_images=lambda name: loader.sets[name].images,
                ),
                trial,
            )
        summary = ranks.on_rank_zero(lambda: read_summary(run.trial(trial).training))
    except Exception:
        if ranks.size > 1:
            # Hydra's launcher keeps the error to itself and reads rank 0's result alone. Once it has saved this
            # rank's, end abruptly: the other ranks then fail too, and so does the job in Slurm.
            traceback.print_exc()
            atexit.register(os._exit, 1)
        raise
    print(f"{summary.status}: training loss {summary.train_loss:.4g}, in {run.trial(trial).path}")
    return summary.train_loss


def _for_hydra(argument: str) -> str:
    """`model=NAME` takes any model, as it does in `oodcast run`, and not only the group's files."""
    key, _, names = argument.partition("=")
    return f"model.name={names}" if key == "model" and not set(names.split(",")) <= set(built_in("model")) else argument


def main(arguments: Namespace) -> int:
    sys.argv = ["oodcast train", *map(_for_hydra, arguments.rest)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Else Hydra prints every error itself and exits with 1.
    os.environ.setdefault("SLURM_WAIT", "120")  # srun ends ranks that still wait for a failed one, as NCCL's do.
    with key_errors():
        hydra.main(config_path="pkg://oodcast.sweeps", config_name="_train")(train)()
    return 0
