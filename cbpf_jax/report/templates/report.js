"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const review = JSON.parse(one("#review").textContent);
// Earlier decisions are carried along, so that the saved file can replace the last one.
const decisions = new Map(Object.entries(review.decisions ?? {}));
const cards = all("section .card");
const cardOf = new Map(cards.map((card) => [card.dataset.key, card]));
const dialog = one("#enlarged");
const unsaved = new Set();
let enlarged = null;

const labelOf = (card) => one(".label", card).textContent;
const decisionOn = (key) => decisions.get(key)?.decision;
const visibleCards = () => cards.filter((card) => !card.hidden);

// Deciding

function keysOf(element) {
  const card = element.closest(".card");
  return card ? [card.dataset.key] : review.groups[element.closest("section").id];
}

function decide(keys, decision) {
  const undo = keys.every((key) => decisionOn(key) === decision);
  for (const key of keys) {
    if (undo) decisions.delete(key);
    else if (decisionOn(key) === decision) continue;
    else decisions.set(key, { decision, ...namesOf(cardOf.get(key)) });
    unsaved.add(key);
  }
  showDecisions();
  one("#state").textContent = `${unsaved.size} changed, not saved`;
}

function namesOf(card) {
  return card ? { id: one(".name", card).textContent, label: labelOf(card) } : {};
}

function statusOf(card) {
  const { key, found } = card.dataset;
  if (decisionOn(key) === "keep") return "keep";
  return decisionOn(key) === "remove" && found !== "poisoned" ? "skipped" : found;
}

function showDecisions() {
  for (const button of all("[data-decide]")) {
    const chosen = keysOf(button).every((key) => decisionOn(key) === button.dataset.decide);
    button.setAttribute("aria-pressed", chosen);
  }
  for (const card of all(".card")) {
    const status = one(".status", card);
    status.textContent = status.dataset.is = statusOf(card);
  }
}

function save() {
  const signature = { by: one("#reviewer").value.trim(), date: new Date().toISOString() };
  for (const key of unsaved) Object.assign(decisions.get(key) ?? {}, signature);
  // One decision a line, in a fixed order, so that two versions of the file compare well.
  const lines = [...decisions.keys()].sort().map((key) => JSON.stringify({ key, ...decisions.get(key) }));
  const text = `{"format_version": ${review.formatVersion}, "decisions": [\n${lines.join(",\n")}\n]}\n`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = "decisions.json";
  link.click();
  unsaved.clear();
  one("#state").textContent = `Saved ${decisions.size}. Audit again with --decisions=decisions.json`;
}

// Looking

function filter() {
  const [label, status] = [one("#class").value, one("#status").value];
  for (const card of cards) {
    const states = [statusOf(card), "new" in card.dataset && "new", decisionOn(card.dataset.key) && "decided"];
    card.hidden = Boolean((label && labelOf(card) !== label) || (status && !states.includes(status)));
  }
  for (const section of all("section")) section.hidden = !one(".card:not([hidden])", section);
  one("#state").textContent = `${visibleCards().length} of this page's ${cards.length} pictures`;
}

function enlarge(card) {
  enlarged = card;
  const copy = card.cloneNode(true);
  one(".picture", copy).disabled = true;
  const heldFocus = one("ul", dialog).contains(document.activeElement);
  one("ul", dialog).replaceChildren(copy);
  if (!dialog.open) dialog.showModal();
  else if (heldFocus) one("#close").focus();
}

function neighbour(card, step) {
  const shown = visibleCards();
  return shown[shown.indexOf(card) + step] ?? card;
}

function inNextRow(card, step) {
  const from = card.getBoundingClientRect();
  const shown = step > 0 ? visibleCards() : visibleCards().reverse();
  const beyond = shown.slice(shown.indexOf(card)).filter((other) => other.getBoundingClientRect().top !== from.top);
  const row = beyond.filter((other) => other.offsetTop === beyond[0].offsetTop);
  const distance = (other) => Math.abs(other.getBoundingClientRect().left - from.left);
  return row.sort((a, b) => distance(a) - distance(b))[0] ?? card;
}

// Wiring

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (target === dialog || button?.id === "close") dialog.close();
  else if (!button) return;
  else if (button.id === "save") save();
  else if (button.dataset.decide) decide(keysOf(button), button.dataset.decide);
  else if (button.dataset.step) enlarge(neighbour(enlarged, Number(button.dataset.step)));
  else if (button.matches(".picture")) enlarge(button.closest(".card"));
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const card = dialog.open ? enlarged : event.target.closest(".card");
  const key = event.key.toLowerCase();
  const step = { arrowleft: -1, arrowup: -1, arrowright: 1, arrowdown: 1 }[key];
  const decision = { k: "keep", r: "remove" }[key];
  if (key === "s" && review.decisions) save();
  else if (card && decision && review.decisions) decide([card.dataset.key], decision);
  else if (card && step && dialog.open) enlarge(neighbour(card, step));
  else if (card && step) one(".picture", (/up|down/.test(key) ? inNextRow : neighbour)(card, step)).focus();
  else return;
  event.preventDefault();
});

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  one("ul", dialog).replaceChildren();
  one(".picture", enlarged).focus();
});
window.addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
one("#outlines").addEventListener("change", ({ target }) => {
  document.body.classList.toggle("plain", !target.checked);
});

const choices = {
  "#class": [...new Set(cards.map(labelOf))].filter(Boolean).sort(),
  "#status": [
    ...new Set([...cards.map(statusOf), "keep"]),
    ...(review.decisions ? ["decided"] : []),
    ...(one("[data-new]") ? ["new"] : []),
  ],
};
for (const [selector, values] of Object.entries(choices)) {
  one(selector).append(...values.map((value) => new Option(value, value)));
  one(selector).addEventListener("change", filter);
}
document.body.classList.add("running");
showDecisions();
