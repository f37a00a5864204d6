// Tables that sort, follow the filters and can be saved.
let library;

function dataTables() {
  library ??= unpacked(document.getElementById("table-script").textContent)
    .then((code) => import(URL.createObjectURL(new Blob([code], { type: "text/javascript" }))))
    .then((bundle) => bundle.jQuery.fn.dataTable);
  return library;
}

function tableOptions(paging, searching) {
  const layout = { topStart: searching ? "search" : null, topEnd: null, bottomStart: paging ? "info" : null };
  const language = { zeroRecords: "Nothing matches.", emptyTable: "Nothing matches." };
  return { order: [], autoWidth: false, paging, pageLength: 20, layout, language };
}

// A cell such as "3.1 ± 2.0" sorts by its first number, and one with no number goes last.
function sortByNumber(table) {
  for (const cell of table.querySelectorAll("td:not(.name)")) {
    const value = parseFloat(cell.textContent);
    cell.dataset.order = Number.isNaN(value) ? 1e300 : value;
  }
}

for (const part of document.querySelectorAll("[data-view]")) {
  const facts = FACTS.views[part.dataset.view];
  const kinds = [...facts.rows, ...facts.columns].flatMap(Object.keys);
  let table;
  follow(part, async () => {
    const DataTable = await dataTables();
    if (!table) {
      sortByNumber(part.querySelector("table"));
      table = new DataTable(part.querySelector("table"), tableOptions(facts.rows.length > 60, false));
      table.search.fixed("chosen", (text, cells, row) => passes(facts.rows[row]));
    }
    facts.columns.forEach((column, place) => table.column(place).visible(passes(column), false));
    table.draw();
    showScope(part, kinds);
  });
  onSave(part, async (suffix) => {
    await refresh(part);
    const { head, rows, tail } = facts[suffix];
    const shown = table.rows({ search: "applied", order: "applied" }).indexes().toArray();
    saveLines(part.dataset.view, suffix, [...head, ...shown.map((row) => rows[row]), ...tail]);
  });
}

// Halves round to even, as they do in the page's own text.
const TENTHS = { minimumFractionDigits: 1, maximumFractionDigits: 1, roundingMode: "halfEven", useGrouping: false };
const inPercent = new Intl.NumberFormat("en", TENTHS);
const FORMS = {
  trial: (id) => `<a class="trial" href="#trial-${id}">${id}</a>`,
  percent: (value) => inPercent.format(100 * rounded(value)),
  signed: (value) => (value > 0 ? "+" : "") + FORMS.percent(value),
};

// The result is markup, in which a user's text is escaped.
function shownValue(value, form) {
  if (value === null) return "";
  if (typeof value === "number") return form ? FORMS[form](value) : String(rounded(value, 4));
  const text = Object.assign(document.createElement("span"), { textContent: value }).innerHTML;
  return form ? FORMS[form](text) : text;
}

const heading = (name) => (name.includes(".") ? name : name.replaceAll("_", " "));

async function listIn(holder, columns, forms, rows, searching) {
  const DataTable = await dataTables();
  const element = document.createElement("table");
  const earlier = holder.querySelector("table") && new DataTable.Api(holder.querySelector("table"));
  const kept = earlier && { order: earlier.order(), search: { search: earlier.search() } };
  earlier?.destroy();
  holder.replaceChildren(element);
  return new DataTable(element, {
    ...tableOptions(rows.length > 20, searching),
    ...(searching ? kept : {}),
    data: rows,
    columns: columns.map(({ name, levels }) => ({
      title: shownValue(heading(name)),
      type: levels ? "string" : "num",
      className: levels ? "name" : "",
      searchable: Boolean(levels),
      data: (row) => row[name] ?? (levels ? "" : null),
      render: { display: (value) => shownValue(value, forms[name]) },
    })),
  });
}

const total = (rows, name) => rows.reduce((sum, row) => sum + row[name], 0);

// As in the leaderboard, each kind of data has the same weight, and unranked targets count only when chosen.
async function chosenErrors() {
  const block = await blockOf("figure-errors");
  const anyTarget = chosen.some(([kind]) => kind === "target");
  const sums = block.rows.filter((row) => passes(row) && (anyTarget || row.ranked));
  const rows = [...Map.groupBy(sums, (row) => row.estimator)].map(([estimator, own]) => {
    const kinds = [...Map.groupBy(own, (row) => row.kind).values()];
    const mean = (name) => kinds.reduce((sum, each) => sum + total(each, name) / total(each, "cells"), 0) / kinds.length;
    const worst = own.reduce((most, row) => Math.max(most, row.worst), 0);
    return { estimator, MAE: mean("absolute"), bias: mean("signed"), worst, cells: total(own, "cells") };
  });
  const columns = [{ name: "estimator", levels: [] }, ...["MAE", "bias", "worst", "cells"].map((name) => ({ name }))];
  return { columns, escaped: block.escaped, rows: rows.sort((one, other) => one.MAE - other.MAE) };
}

for (const part of document.querySelectorAll("[data-list]")) {
  const name = part.dataset.list;
  const forms = FACTS.forms[name] ?? { MAE: "percent", bias: "signed", worst: "percent" };
  let block, table;
  follow(part, async () => {
    block = await (name === "chosen" ? chosenErrors() : blockOf(name));
    table = await listIn(part.querySelector(".rows"), block.columns, forms, block.rows.filter(passes), name !== "chosen");
    if (name !== "chosen") showScope(part, block.columns.map((column) => column.name));
    if (block.whole > block.count) {
      const counts = `${block.count.toLocaleString("en")} of ${block.whole.toLocaleString("en")}`;
      part.querySelector(".drawn").textContent = `The page holds the first ${counts} rows. The CSV files in tables/ have all.`;
    }
  });
  onSave(part, async () => {
    await refresh(part);
    const escaped = new Map(Object.entries(block.escaped));
    const field = (row, name) => {
      if (typeof row[name] === "number") return rounded(row[name] * (forms[name] ? 100 : 1));
      return escaped.get(row[name]) ?? row[name] ?? "";
    };
    const names = block.columns.map((column) => column.name);
    const rows = table.rows({ search: "applied", order: "applied" }).data().toArray();
    saveLines(name, "csv", [names.join(","), ...rows.map((row) => names.map((each) => field(row, each)).join(","))]);
  });
}
