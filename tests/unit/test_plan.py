import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from oodcast.harness.cli import main
from oodcast.harness.errors import BadInput
from oodcast.harness.launch.packs import split_into_packs
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import checked, compose_sweep
from oodcast.harness.plan.search import search_points
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.store.run import load_plan, save_plan
from tests.helpers import NETS, TINY


def plan(*overrides, sweep=TINY):
    return make_plan("test", compose_sweep(sweep, ["data.targets=[]", *overrides] if sweep == TINY else overrides))[0]


def ids(*overrides):
    return {trial.id for trial in plan(*overrides).trials}


def points(sweep, *overrides):
    config = compose_sweep(str(sweep), overrides)
    return search_points(config, checked(config)[0].search)


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("train.epoch=3", "train.epoch: there is no such key; did you mean train.epochs?"),
        ("+trian.epochs=3", "trian"),
        ("train.epochs=many", "train.epochs"),
        ("train.epochs=-1", "train.epochs must be at least 0"),
        ("train.lr=.nan", "train.lr"),
        ("train.lr=0.1,-1", "train.lr must be above 0"),
        ("train.optimizer=lion", "train.optimizer must be one of sgd, adamw"),
        ("train.shift=8", "train.shift"),
        ("train.crop_original=true", "set train.crop_area"),
        ("train=3", "train"),
        ("train.epochs", "not of the form key=value"),
        ("search.seeds=0", "search.seeds"),
        ("search.seeds=2000000", "limit of 1,000,000"),
        ("search.grid.train.lrr=[1]", "train.lrr"),
        ("search.grid.train.lr=[]", "search.grid.train.lr"),
        ("search.grid.train.lr=[0.1", "search.grid.train.lr"),
        ("search.grid.meta.sets=[5]", "meta.sets cannot be swept"),
        ("search.random.train.lr={low: 0, high: 1, log: true}", "search.random.train.lr"),
        ("estimators=[hess_gard]", "hess_grad"),
        ("estimators=ac", "estimators"),
        ("model=resnte18", "did you mean resnet18"),
        ("model.options.widht=3", "widht"),
        ("model=missing.py:Net", "missing.py"),
        (f"model={NETS}:Missing", "defines no 'Missing'"),
        ("data=nothing", "data=nothing"),
        ("data.source=mnist:train", "data.root"),
        ("data.corruptions=[noise]", "data.corrupt"),
        ("cluster=slurn", "cluster=slurn"),
        ("cluster.partiton=a", "did you mean cluster.partition?"),
        ("cluster.nodes=2", "cluster.nodes"),
        ("cluster.use_srun=false", "cluster.use_srun must be true"),
        ("cluster.tasks_per_node=11", "train.batch_size"),
    ],
)
def test_bad_input_names_its_key_and_writes_nothing(override, named, tmp_path, capsys):
    assert main(["run", TINY, "data.root=null", override, "--out", str(tmp_path / "out")]) == 2
    assert named in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_id_follows_what_is_trained_and_nothing_else():
    same = ["data.targets=[mnist_5k:test]", "estimators=[ac]", "cluster=slurm", "meta.sets=9", "train.momentum=0.9"]
    assert ids(*same) == ids()
    changes = ["train.lr=0.5", "data.seed=1", "model=vp_mlp", "model.options.width=16", "data.mean=[0.5]"]
    assert len(ids().union(*map(ids, changes))) == 1 + len(changes)
    assert ids() < ids("train.lr=0.05,0.1", "search.seeds=2")


def test_a_users_model_counts_by_its_code_and_its_imports_and_not_its_place(tmp_path):
    found = []
    for place, helper in (("a", "X = 1"), ("b", "X = 1  # a comment"), ("c", "X = 2")):
        (tmp_path / place).mkdir()
        (tmp_path / place / "own_helper.py").write_text(helper)
        (tmp_path / place / "net.py").write_text(NETS.read_text() + "import own_helper\n")
        found.append(ids(f"model={tmp_path / place}/net.py:Net"))
    assert found[0] == found[1] != found[2]


def test_trials_go_seed_by_seed_with_each_models_own_momentum(tmp_path):
    made = plan("model=mlp,vp_mlp", "search.seeds=2")
    assert [(trial.seed, made.recipe(trial).momentum) for trial in made.trials] == [(0, 0.9), (0, 0), (1, 0.9), (1, 0)]
    drawn = plan("search.random.train.lr={low: 0.1, high: 0.9}", "search.samples=3", "search.seeds=2").trials
    assert [trial.settings for trial in drawn[:3]] == [trial.settings for trial in drawn[3:]]
    save_plan(tmp_path / "plan.json", made)
    assert load_plan(tmp_path / "plan.json") == made


def test_a_value_on_the_command_line_replaces_its_axis():
    assert len(points("demo")) == 18
    assert len(points("demo", "train.lr=0.1")) == 6
    assert len(points("demo", "model=lenet")) == len(points("demo", "model=resnet18")) == 9
    assert len(points("demo", "search.grid.train.lr=[1,2]")) == len(points("demo", "train.lr=1,2")) == 12


def test_epochs_and_estimators_can_be_set_on_any_sweep():
    assert checked(compose_sweep("hess_grad_pacs", ["train.epochs=1"]))[0].train.steps is None
    assert plan("options.invariance.views=3", "estimators=[]").estimators == []


def test_random_search_keeps_its_draws_when_it_is_extended():
    space = ["search.random.train.lr={low: 1e-4, high: 0.1, log: true}", "search.random.train.batch_size=[10,25]"]
    few, many = (points(TINY, *space, f"search.samples={count}") for count in (5, 400))
    assert many[:5] == few
    assert {point["train.batch_size"] for point in many} == {10, 25}
    assert sum(point["train.lr"] < 1e-3 for point in many) == pytest.approx(400 / 3, rel=0.2)


def test_the_case_study_has_the_papers_grid(data_root):
    made = plan(f"data.root={data_root}", sweep="vp_case_study")
    rates = sorted({made.recipe(trial).lr for trial in made.trials})
    assert (len(made.trials), made.suites[0].train.images, len(rates), rates[0], rates[-1]) == (200, 500, 10, 5e-5, 0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sweep_file_may_extend_a_built_in_one_however_it_was_saved(tmp_path, encoding):
    file = tmp_path / "my sweep é.yml"
    file.write_text("# é\ndefaults:\n  - demo\n  - cluster: slurm\ntrain:\n  epochs: 2\n", encoding, newline="\r\n")
    config, cluster = checked(compose_sweep(str(file), ["data.root=/a b/é, #1"]))
    assert (config.train.epochs, config.train.batch_size, cluster.kind) == (2, 50, "slurm")
    assert config.data.root == "/a b/é, #1"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("trian: {epochs: 1}", "trian"),
        ("train: {epoch: 1}", "train.epoch"),
        ("train: {epochs: 1}\ntrain: {lr: 1}", "duplicate key train"),
        ("train:\n\tepochs: 1", "line 2"),
        ("[1]", "expected a mapping"),
        ("", "data.source"),
        ("defaults: [{data: nothing}]", "data/nothing"),
        ("defaults: [bad.yaml]", "lead back"),
    ],
)
def test_a_bad_sweep_file_names_its_fault(tmp_path, text, named, capsys):
    (file := tmp_path / "bad.yaml").write_text(text)
    assert main(["run", str(file), "--dry-run", "--out", str(tmp_path / "out")]) == 2
    assert named in capsys.readouterr().err


def test_a_hydra_launcher_file_carries_over(tmp_path):
    (file := tmp_path / "ours.yaml").write_text(
        "defaults: [submitit_slurm]\n_target_: x\nname: ${hydra.job.name}\npartition: gpu\nsetup: [module load cuda]\n"
    )
    cluster = checked(compose_sweep(TINY, [f"cluster={file}"]))[1]
    assert (cluster.kind, cluster.partition, cluster.setup, cluster.name) == (
        "slurm",
        "gpu",
        ["module load cuda"],
        "oodcast",
    )


def test_every_key_of_hydras_launcher_is_a_cluster_key():
    from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf

    assert SlurmQueueConf.__dataclass_fields__.keys() - ClusterConfig.__dataclass_fields__.keys() == {"_target_"}


@pytest.mark.parametrize("first", ["lenet", "vp_mlp", f"{NETS}:Net"])
def test_the_last_model_on_the_command_line_wins(first):
    assert [setup.label for setup in plan(f"model={first}", "model=mlp").setups] == ["mlp"]


def test_the_same_images_are_held_out_at_every_size(tmp_path):
    levels = np.arange(200, dtype=np.uint8)
    np.savez(tmp_path / "flat", images=levels[:, None, None] * np.ones((8, 8), np.uint8), labels=levels % 2)
    made, loader = make_plan(
        "sizes", compose_sweep(TINY, [f"data.source={tmp_path}/flat.npz", "data.targets=[]", "data.size=8,16,32"])
    )
    held = [set(loader.sets[suite.validation.fingerprint].images[:, 0, 0, 0].tolist()) for suite in made.suites]
    assert (len(held[0]), held[0], held[1]) == (16, held[1], held[2])


def test_trials_with_other_training_sets_are_other_models():
    assert [setup.label for setup in plan("data.per_class=10,20").setups] == ["mlp per_class=10", "mlp per_class=20"]


def test_a_dry_run_writes_nothing(tmp_path, capsys):
    assert main(["run", TINY, "--dry-run", "search.seeds=3", "--out", str(tmp_path / "out")]) == 0
    assert "3 trials" in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["report.html", "plan.json"])
def test_a_run_writes_over_nobodys_files(tmp_path, name):
    shutil.copy(TINY, tmp_path / name)
    assert main(["run", TINY, "--out", str(tmp_path)]) == 2
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [Path(TINY).read_bytes()]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("oodcast.harness.cli, oodcast.harness.commands.status", {"torch", "pandas", "hydra", "numpy"}),
        ("oodcast.harness.reduce.run", {"torch", "hydra"}),
        ("oodcast.harness.launch.work", {"hydra", "omegaconf", "submitit", "ot", "pandas"}),
    ],
)
def test_stages_import_only_what_they_need(module, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())


def test_repeats_draw_their_own_samples_only_if_asked():
    def rates(*overrides):
        search = ["search.random.train.lr={low: 0.01, high: 0.1}", "search.samples=3", "search.seeds=2"]
        plan, _ = make_plan("tiny", compose_sweep(TINY, [*search, *overrides]))
        return len({trial.settings["train.lr"] for trial in plan.trials})

    assert (rates(), rates("search.resample=true")) == (3, 6)


def test_a_key_that_a_variant_sets_is_changed_in_the_variant():
    with pytest.raises(BadInput, match=r"set search\.variants\.resnet50\.model\.name"):
        compose_sweep("vp_hps2_cub", ["model=resnet18"])
    config = compose_sweep("vp_hps2_cub", ["search.variants.resnet50.model.name=resnet18"])
    assert {point["model.name"] for point in search_points(config, checked(config)[0].search)} == {
        "resnet18",
        "vp_resnet50",
    }


@pytest.mark.parametrize("count", [1, 3, 7, 100])
def test_packs_hold_each_trial_once_in_order_and_cost_much_the_same(count):
    search = ["model=mlp,vp_mlp", "train.epochs=1,2,30", "train.lr=0.1,0.2,0.3", "search.seeds=7"]
    plan, _ = make_plan("tiny", compose_sweep(TINY, search))
    packs = [[plan.trials.index(trial) for trial in pack] for pack in split_into_packs(plan, plan.trials, count)]
    assert sorted(place for pack in packs for place in pack) == list(range(126))
    assert all(pack and pack == sorted(pack) for pack in packs)
    epochs = [sum(plan.recipe(plan.trials[place]).epochs for place in pack) for pack in packs]
    assert max(epochs) <= max(32, 1.05 * sum(epochs) / count)


def test_a_models_type_hints_may_name_what_is_not_imported(tmp_path):
    header = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from collections.abc import Sequence\n"
    (file := tmp_path / "net.py").write_text(header + NETS.read_text().replace('gate=""', 'gate: Sequence[str] = ""'))
    assert len(ids(f"model={file}:Net")) == 1
