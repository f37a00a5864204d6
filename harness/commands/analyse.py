"""`oodcast analyse`."""

from argparse import Namespace

from oodcast.harness.errors import BadInput, Unavailable
from oodcast.harness.plan.images import missing_images
from oodcast.harness.plan.inherit import current_plan
from oodcast.harness.reduce.run import read_tables
from oodcast.harness.reduce.selection import searched
from oodcast.harness.report.files import reduce_run
from oodcast.harness.report.terminal import show
from oodcast.harness.report.views import VIEWS
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.devices import pick_device
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.shift import shift_table
from oodcast.harness.score.signal import signal_table
from oodcast.harness.spec.filters import matching
from oodcast.harness.store.analysis import save_analysis
from oodcast.harness.store.run import Run


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    plan = current_plan(run)
    if loader := missing_images(plan, run):
        loader.save()
    context = Context(run=run, plan=plan, ranks=Ranks(pick_device(0)))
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
    reduced, page = reduce_run(run)
    show(VIEWS[arguments.what](reduced.tables))
    print(f"\nReport: {page}")
    return 0
