// Figures that follow the filters and the window's width. charts.py and its neighbours define them.
const AXIS_WIDTH = 60;
const ERRORS_ONLY = 1;

// Panels wrap to the room that there is, and a single plot narrows.
function fitted(spec, room) {
  const config = structuredClone(spec.config);
  const { view, legend } = config;
  if (spec.facet) {
    config.facet.columns = Math.max(2, Math.floor(room / (view.continuousWidth + AXIS_WIDTH)));
    const width = Math.min(view.continuousWidth, Math.floor(room / config.facet.columns) - AXIS_WIDTH);
    view.continuousWidth = view.discreteWidth = config.header.labelLimit = width;
    view.continuousHeight = view.discreteHeight = Math.min(view.continuousHeight, width);
  } else {
    config.axis.labelLimit = Math.min(config.axis.labelLimit, Math.floor(room / 3));
    view.continuousWidth = Math.min(view.continuousWidth, room - config.axis.labelLimit - AXIS_WIDTH / 2);
  }
  const indent = spec.facet ? AXIS_WIDTH : config.axis.labelLimit;
  legend.labelLimit = Math.min(legend.labelLimit, Math.floor(room / 3));
  legend.columns = Math.max(1, Math.min(legend.columns, Math.floor((room - indent) / (legend.labelLimit + 30))));
  return { ...spec, config };
}

const views = new Map();

async function draw(holder, spec, rows) {
  views.get(holder)?.finalize();
  views.delete(holder);
  if (!rows.length) return holder.replaceChildren("Nothing matches.");
  const whole = { ...fitted(spec, holder.clientWidth), data: { values: rows } };
  const options = { renderer: "svg", actions: false, logLevel: ERRORS_ONLY };
  const { view } = await vegaEmbed(holder, whole, options);
  view.addEventListener("click", (event, item) => {
    if (item?.datum?.trial) location.hash = `trial-${item.datum.trial}`;
  });
  views.set(holder, view);
}

// The rows that fit, and sentences on the rest.
function fewEnough(rows, { mostPlaces, mostRows }) {
  const places = [...new Set(rows.map((row) => row.place))].sort((one, other) => one - other);
  const notes = [];
  if (places.length > mostPlaces) {
    rows = rows.filter((row) => row.place < places[mostPlaces]);
    notes.push(`The first ${mostPlaces} of ${places.length} panels are drawn. Choose a model or a target for others.`);
  }
  if (mostRows && rows.length > mostRows) {
    const counts = `${mostRows.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    notes.push(`${counts} points are drawn: those that are farthest off, and a sample of the rest.`);
    rows = rows.slice(0, mostRows);
  }
  return [rows, notes];
}

const figureParts = [...document.querySelectorAll("[data-figure]")];
for (const part of figureParts) {
  const name = part.dataset.figure;
  const facts = FACTS.figures[name];
  const holder = part.querySelector(".plot");
  const unmarked = part.querySelector(".unmarked");
  part.classList.toggle("clickable", facts.columns.includes("trial"));
  follow(part, async () => {
    const { rows } = await blockOf(`figure-${name}`);
    const [shown, notes] = fewEnough(rows.filter((row) => passes(row) && !(unmarked?.checked && row.marked)), facts);
    await draw(holder, facts.spec, shown);
    part.querySelector(".drawn").textContent = notes.join(" ");
    showScope(part, facts.columns);
  });
  unmarked?.addEventListener("change", () => outdate([part]));
  onSave(part, async (suffix) => {
    await refresh(part);
    if (views.has(holder)) save(name, suffix, await views.get(holder).toImageURL(suffix, suffix === "png" ? 3 : 1));
  });
}

let pageWidth = document.body.clientWidth;
addEventListener("resize", () => {
  if (document.body.clientWidth !== pageWidth) outdate(figureParts);
  pageWidth = document.body.clientWidth;
});
addEventListener("beforeprint", () => [...stale].forEach(refresh));
