// The choice of a model, a target and an estimator, which every table and figure follows.
const filters = document.getElementById("filters");
let chosen = [];

// A row that says nothing of a kind belongs to every choice of that kind.
const passes = (row) => chosen.every(([kind, name]) => !row[kind] || row[kind] === name);

const redraws = new Map();
const stale = new Set();
const near = new Set();

// Drawing waits until a part is near the window, so that a large report opens at once.
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) near.add(target);
      else near.delete(target);
    }
    for (const part of near) refresh(part);
  },
  { rootMargin: "200px" },
);

// The drawings of one part take turns, since the last to start must be the last to end.
const queues = new Map();

function refresh(part) {
  if (stale.delete(part)) queues.set(part, Promise.resolve(queues.get(part)).then(redraws.get(part)));
  return queues.get(part);
}

function outdate(parts) {
  for (const part of parts) stale.add(part);
  for (const part of near) refresh(part);
}

function follow(part, redraw) {
  redraws.set(part, redraw);
  stale.add(part);
  observer.observe(part);
}

// A part says so if it cannot be narrowed to the chosen model or target.
function showScope(part, kinds) {
  const ignored = chosen.map(([kind]) => kind).filter((kind) => kind !== "estimator" && !kinds.includes(kind));
  const scope = part.querySelector(".scope");
  scope.hidden = !ignored.length;
  scope.textContent = `This covers every ${ignored.join(" and ")}, not only the chosen one.`;
}

filters.addEventListener("change", () => {
  chosen = [...new FormData(filters)].filter(([, name]) => name);
  const errors = document.getElementById("chosen");
  if (errors) errors.hidden = chosen.every(([kind]) => kind === "estimator");
  outdate(redraws.keys());
});
