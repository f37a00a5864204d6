"""The figures on whether training loss can pick the model."""

from oodcast.harness.reduce.alignment import ALL_CORRUPTIONS
from oodcast.harness.report.charts import PANEL, Figure, axis, names, spec_of, thinned, tips
from oodcast.harness.report.view import settings_text
from oodcast.harness.store.results import Results

GRID = {"train.lr": "lr", "train.weight_decay": "decay"}
MOST_LEVELS = 20
MOST_MAPS = 12


def losses(tables: Results) -> Figure:
    cells, note = thinned(tables.evaluations.dropna(subset="loss"))
    settings = settings_text(tables.trials.set_index("trial").loc[cells["trial"]].reset_index())
    # A log scale cannot show a loss of exactly 0.
    cells = cells.assign(
        train_loss=cells["train_loss"].clip(1e-9),
        loss=cells["loss"].clip(1e-9),
        settings=settings,
    )
    spec = spec_of(
        cells[["trial", "model", "target", "settings", "train_loss", "loss", "accuracy"]],
        facet=names("target"),
        columns=4,
        resolve={"scale": {"y": "independent"}},
        spec={
            **PANEL,
            "mark": {"type": "point", "filled": True, "size": 45},
            "encoding": {
                "x": axis("train_loss", "training loss", "~g", type="log", nice=False, padding=8),
                "y": axis("loss", "target loss", "~g", type="log", nice=False, padding=8),
                "color": names("model"),
                "shape": names("model"),
                "tooltip": tips("trial", "model", "settings", train_loss=".4~g", loss=".4~g", accuracy=".1%"),
            },
        },
    )
    caption = "A point is a trial that did not diverge. Where the points rise, training loss can pick the model."
    return Figure("losses", "Training loss against target loss", caption + note, spec)


def heat_maps(tables: Results) -> list[Figure]:
    """Only for a grid: a random search has too many levels."""
    trials = tables.trials[tables.trials["parent"] == ""]
    if not all(key in trials and 1 < trials[key].nunique() <= MOST_LEVELS for key in GRID):
        return []
    trials = trials[trials["model"].isin(trials["model"].unique()[:MOST_MAPS])].rename(columns=GRID)
    targets = tables.evaluations.groupby("trial")[["loss", "accuracy"]].mean()
    means = trials.join(targets, on="trial").groupby(["model", "lr", "decay"], sort=False)
    cells = means[["train_loss", "loss", "accuracy"]].mean().reset_index()
    made = []
    for field, title in (("train_loss", "Training loss"), ("loss", "Target loss"), ("accuracy", "Target accuracy")):
        shown, is_loss = cells.dropna(subset=field), field != "accuracy"
        scale = {"scheme": "viridis", "reverse": is_loss, "type": "log" if is_loss else "linear"}
        form = ".3~g" if is_loss else ".1%"
        encoding = {
            "x": {"field": "lr", "type": "ordinal", "title": "learning rate", "axis": {"format": ".2~g"}},
            "y": {"field": "decay", "type": "ordinal", "title": "weight decay", "axis": {"format": ".2~g"}},
            "color": {
                "field": field,
                "type": "quantitative",
                "scale": scale,
                "legend": {"format": form, "tickCount": 3},
            },
            "tooltip": tips("lr", "decay", **{field: form}),
        }
        spec = spec_of(
            shown[["model", "lr", "decay"]].assign(**{field: shown[field].clip(1e-9)}),
            facet=names("model"),
            columns=4,
            resolve={"scale": {"color": "independent"}},
            spec={"width": 180, "height": 180, "mark": "rect", "encoding": encoding},
        )
        caption = "Brighter is better. Means over all other settings and the targets. An empty cell has no result."
        made.append(Figure(f"grid-{field}", f"{title} by learning rate and weight decay", caption, spec))
    return made


def severity(tables: Results) -> Figure:
    rows = tables.severity[tables.severity["target"] != ALL_CORRUPTIONS].dropna(subset="spearman")
    y = axis("spearman", "Spearman")
    layers = [
        {
            "mark": {"type": "area", "opacity": 0.15},
            "encoding": {"y": y | {"field": "spearman_low"}, "y2": {"field": "spearman_high"}},
        },
        {"mark": {"type": "line", "point": True}, "encoding": {"y": y, "tooltip": tips("model", spearman=".2f")}},
    ]
    spec = spec_of(
        rows[["model", "target", "spearman", "spearman_low", "spearman_high"]],
        width=400,
        height=200,
        encoding={"x": names("target", title=None, axis={"labelAngle": 0}), "color": names("model")},
        layer=layers,
    )
    return Figure("severity", "Alignment as corruption grows", "The bands are 95% bootstrap intervals.", spec)


def signal(tables: Results) -> Figure:
    rows = tables.signal.melt(["model", "trial", "stage", "block"], var_name="kind", value_name="size")
    rows = rows[rows["size"] > 0]
    encoding = {
        "x": axis("block", "block", "d", nice=False),
        "y": axis("size", "", "~g", type="log"),
        "color": names("model"),
        "tooltip": tips("model", "trial", "block", size=".3~g"),
    }
    spec = spec_of(
        rows.assign(panel=rows["kind"].astype(str) + ", " + rows["stage"].astype(str)),
        facet=names("panel"),
        columns=4,
        resolve={"scale": {"y": "independent"}},
        spec={**PANEL, "mark": {"type": "line", "point": True}, "encoding": encoding},
    )
    caption = (
        "The channels' mean variance, and the mean absolute covariance of two channels. "
        "Initial is on Gaussian noise, and trained is on training images."
    )
    return Figure("signal", "Signal propagation", caption, spec)
