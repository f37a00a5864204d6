// One trial, in a dialog. Its address ends in #trial-ID, so a link to it can be shared.
const dialog = document.getElementById("trial");

function weightsOf(trial) {
  if (trial.status !== "done" || !FACTS.hasWeights) return "not kept";
  const path = `trials/${trial.trial}/weights.pt`;
  if (FACTS.inRun && location.protocol === "file:") return decodeURIComponent(new URL(path, location.href).pathname);
  return `${path}, in the run's folder`;
}

function showFacts(trial) {
  const own = Object.entries(trial).filter(([name, value]) => name !== "trial" && value !== null && value !== "");
  const isSetting = ([name]) => name.includes(".") || ["model", "status", "seed", "fixed_settings"].includes(name);
  const facts = [...own.filter(isSetting), ...own.filter((each) => !isSetting(each))];
  dialog.querySelector("h2").textContent = `Trial ${trial.trial}`;
  dialog.querySelector("dl").innerHTML = [...facts, ["weights", weightsOf(trial)]]
    .map(([name, value]) => {
      const form = FACTS.forms.trials[name];
      return `<dt>${shownValue(heading(name))}</dt><dd>${shownValue(value, form)}${form ? "%" : ""}</dd>`;
    })
    .join("");
}

async function showTrial() {
  const id = location.hash.match(/^#trial-(.+)$/)?.[1];
  const trial = id && (await blockOf("trials")).rows.find((row) => row.trial === id);
  if (!trial) return dialog.close();
  showFacts(trial);
  dialog.showModal();
  const own = async (name) => (await blockOf(name)).rows.filter((row) => row.trial === id);
  const curve = (await own("curves")).filter((row) => row.loss > 0);
  const plot = dialog.querySelector(".plot");
  if (curve.length) await draw(plot, FACTS.curve, curve);
  else plot.replaceChildren();
  for (const part of dialog.querySelectorAll("[data-of-trial]")) {
    const name = part.dataset.ofTrial;
    const rows = await own(name);
    const hasValues = (column) => rows.some((row) => row[column.name] !== null && row[column.name] !== "");
    const isNew = (column) => !["trial", "model", "settings"].includes(column.name);
    const columns = (await blockOf(name)).columns.filter(isNew).filter(hasValues);
    part.hidden = !rows.length;
    if (rows.length) await listIn(part.querySelector(".rows"), columns, FACTS.forms[name], rows, false);
  }
}

dialog.addEventListener("close", () => {
  if (location.hash.startsWith("#trial-") && !dialog.open) history.replaceState(null, "", location.href.split("#")[0]);
});
dialog.addEventListener("click", (event) => {
  const box = dialog.getBoundingClientRect();
  if (event.target === dialog && (event.clientX < box.left || event.clientX > box.right)) dialog.close();
});
addEventListener("hashchange", showTrial);
showTrial();
