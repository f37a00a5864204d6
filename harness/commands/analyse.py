"""`oodcast analyse`."""

from argparse import Namespace
from functools import partial

from oodcast.harness.analyse.shift import shift_table
from oodcast.harness.analyse.signal import signal_table
from oodcast.harness.errors import BadInput, Unavailable
from oodcast.harness.plan.filters import matching
from oodcast.harness.plan.images import with_images
from oodcast.harness.reduce.run import read_tables, reduce_run
from oodcast.harness.reduce.selection import searched
from oodcast.harness.report.terminal import show
from oodcast.harness.report.views import VIEWS
from oodcast.harness.store.analysis import save_analysis
from oodcast.harness.store.run import Run
from oodcast.harness.store.tensors import cached_images
from oodcast.harness.train.context import Context
from oodcast.harness.train.ranks import Ranks, pick_device


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    plan, loader = with_images(run.plan(), run, run, needed=True)
    if loader:
        loader.save(run.cache(plan.store))
    images = partial(cached_images, run.cache(plan.store))
    context = Context(run=run, plan=plan, ranks=Ranks(pick_device(0)), read_images=images)
    if arguments.what == "shift":
        table = shift_table(context, arguments.backbone)
    else:
        allowed = {trial.id: trial for trial in matching(plan, arguments.only)}
        trials = searched(read_tables(run, plan)[0]).sort_values("train_loss", kind="stable")
        chosen = trials[trials["trial"].isin(allowed)].drop_duplicates("model").sort_index()["trial"]
        try:
            table = signal_table(context, [allowed[name] for name in chosen])
        except Unavailable as error:
            raise BadInput(str(error)) from error
    if not len(table):
        raise BadInput(f"{run.path} has no {'labelled target' if arguments.what == 'shift' else 'such trained trial'}")
    save_analysis(run, **{arguments.what: table})
    show(VIEWS[arguments.what](reduce_run(run).tables))
    print(f"\nReport: {run.report}")
    return 0
