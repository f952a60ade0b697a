"use strict";
const { key, columns, known, asked } = JSON.parse(document.getElementById("labels").textContent);
const cards = [...document.querySelectorAll("#review .card")];
const storeName = `em-dagster ${location.pathname} ${key}`;
const words = { 1: "Same", 0: "Different" };
const idsOf = (row) => JSON.stringify(row.slice(0, columns.indexOf("label")));
let unkept; // the answers, in a browser that stores nothing

// Answers are kept by the pair's ids, so they outlast a reload and a new run. They are read anew for each use, since
// another tab may have added some.
function answers() {
  try {
    return unkept || JSON.parse(localStorage.getItem(storeName)) || {};
  } catch {
    return {};
  }
}

function keep(changes) {
  const all = { ...answers(), ...changes };
  try {
    localStorage.setItem(storeName, JSON.stringify(all));
  } catch {
    unkept = all;
    document.getElementById("unkept")?.removeAttribute("hidden");
  }
}

// Once an answer is among the job's labels, that file has the last word on it.
keep(Object.fromEntries(known.map(idsOf).filter(Object.hasOwn.bind(null, answers())).map((ids) => [ids, undefined])));
const keys = asked.map((ids) => JSON.stringify(ids));
const given = answers();
let current = Math.max(keys.findIndex((ids) => given[ids] === undefined), 0);
let trail = []; // each card that was answered since the last move, with its answer before

function show() {
  const all = answers();
  cards.forEach((card, at) => (card.hidden = at !== current));
  document.getElementById("answer").textContent = words[all[keys[current]]] || "none yet";
  const done = keys.filter((ids) => all[ids] !== undefined).length;
  document.getElementById("progress").textContent = `Pair ${current + 1} of ${cards.length}, ${done} answered`;
}

function go(to) {
  current = Math.min(Math.max(to, 0), cards.length - 1);
  show();
}

function move(by) {
  trail = [];
  go(current + by);
}

function answer(label) {
  trail.push([current, answers()[keys[current]]]);
  keep({ [keys[current]]: label });
  go(current + 1);
}

function undo() {
  const [at, before] = trail.pop() || [current];
  keep({ [keys[at]]: before });
  go(at);
}

// As in the other CSV files, a cell that a spreadsheet would run gets an apostrophe, which the label reader removes.
function cell(text) {
  const safe = /^'*(?![+-]\d+(\.\d+)?$)[=+\-@\t\r]/.test(text) ? "'" + text : text;
  return '"' + safe.replaceAll('"', '""') + '"';
}

function save() {
  const rows = new Map(known.map((row) => [idsOf(row), row]));
  for (const [ids, label] of Object.entries(answers())) {
    if (label !== undefined && !rows.has(ids)) rows.set(ids, [...JSON.parse(ids), String(label), "1", "0"]);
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
  u: undo,
  arrowleft: () => move(-1),
  arrowright: () => move(1),
  s: save,
};
if (cards.length) {
  for (const button of document.querySelectorAll("button[data-key]")) button.onclick = actions[button.dataset.key];
  addEventListener("storage", show);
  show();
}
