"use strict";
const { key, columns, known, asked } = JSON.parse(document.getElementById("labels").textContent);
const cards = [...document.querySelectorAll("#review .card")];
const storeName = `em-dagster ${location.pathname} ${key}`;
const words = { 1: "Same", 0: "Different" };
const idsOf = (row) => JSON.stringify(row.slice(0, -2));

// Answers are kept by the pair's ids, so they outlast a reload, and a new run's report too.
function stored() {
  try {
    return JSON.parse(localStorage.getItem(storeName)) || {};
  } catch {
    return {};
  }
}
let answers = stored();
// Once an answer is among the job's labels, that file has the last word on it.
for (const row of known) delete answers[idsOf(row)];
keep();
const answerOf = (at) => answers[JSON.stringify(asked[at])];
let current = Math.max(asked.findIndex((_, at) => answerOf(at) === undefined), 0);

function show() {
  cards.forEach((card, at) => {
    card.hidden = at !== current;
    card.querySelector(".answer").textContent = words[answerOf(at)] || "not answered";
  });
  const done = asked.filter((_, at) => answerOf(at) !== undefined).length;
  document.getElementById("progress").textContent = `Pair ${current + 1} of ${cards.length}, ${done} answered`;
}

function move(by) {
  current = Math.min(Math.max(current + by, 0), cards.length - 1);
  show();
}

function keep() {
  try {
    localStorage.setItem(storeName, JSON.stringify(answers));
  } catch {
    document.getElementById("unkept")?.removeAttribute("hidden");
  }
}

function answer(label) {
  answers = { ...answers, ...stored(), [JSON.stringify(asked[current])]: label };
  keep();
  move(label === undefined ? 0 : 1);
}

// As in the other CSV files, a cell that a spreadsheet would run gets an apostrophe, which the label reader removes.
function cell(text) {
  const safe = /^'*(?![+-]\d+(\.\d+)?$)[=+\-@\t\r]/.test(text) ? "'" + text : text;
  return '"' + safe.replaceAll('"', '""') + '"';
}

function save() {
  const rows = new Map(known.map((row) => [idsOf(row), row]));
  for (const [ids, label] of Object.entries(answers)) {
    if (label !== undefined && !rows.has(ids)) rows.set(ids, [...JSON.parse(ids), String(label), "1"]);
  }
  const text = [columns, ...rows.values()].map((row) => row.map(cell).join(",") + "\r\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff" + text], { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
}

const actions = {
  y: () => answer(1),
  n: () => answer(0),
  u: () => answer(undefined),
  arrowleft: () => move(-1),
  arrowright: () => move(1),
  s: save,
};
if (cards.length) {
  document.addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    if (action && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) {
      event.preventDefault();
      action();
      document.getElementById("review").scrollIntoView({ block: "nearest" });
    }
  });
  for (const button of document.querySelectorAll("button[data-key]")) button.onclick = actions[button.dataset.key];
  show();
}
