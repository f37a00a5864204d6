// Reading what the page holds, and saving files. blocks.py writes the blocks.
const readJson = (id) => JSON.parse(document.getElementById(id).textContent);
const FACTS = readJson("facts");

async function unpacked(text) {
  const { body } = await fetch(`data:;base64,${text}`);
  return new Response(body.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

async function readBlock(name) {
  const block = readJson(`block-${name}`);
  const values = new Float32Array(await unpacked(block.values));
  const rows = Array.from({ length: block.count }, () => ({}));
  block.columns.forEach(({ name, levels }, place) => {
    for (let row = 0; row < block.count; row++) {
      const value = values[place * block.count + row];
      rows[row][name] = Number.isNaN(value) ? null : levels ? levels[value] : value;
    }
  });
  return { ...block, rows };
}

const blocks = new Map();

function blockOf(name) {
  if (!blocks.has(name)) blocks.set(name, readBlock(name));
  return blocks.get(name);
}

// A float32 has seven digits, and any more would be noise.
const rounded = (value, digits = 7) => Number(value.toPrecision(Number.isInteger(value) ? 7 : digits));

// The file's name says what was chosen in the filters.
function save(name, suffix, address) {
  const download = `${[name, ...chosen.map(([, each]) => each)].join("-")}.${suffix}`;
  Object.assign(document.createElement("a"), { href: address, download }).click();
}

function saveLines(name, suffix, lines) {
  save(name, suffix, URL.createObjectURL(new Blob([lines.join("\n") + "\n"])));
}

function onSave(part, action) {
  for (const button of part.querySelectorAll("[data-save]")) {
    button.addEventListener("click", () => action(button.dataset.save));
  }
}
