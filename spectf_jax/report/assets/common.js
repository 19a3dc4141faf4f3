// Formats, DOM helpers and access to the data that payload.py writes.
// page.py concatenates the scripts, so they share one scope.
// Users' text reaches the DOM only as text nodes, and Plotly only through `escapeHtml`.
"use strict";

let payload;
let selectedNode = 0;

function createFormatter(options) {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value === null ? "–" : formatter.format(value));
}

const AMOUNT_OPTIONS = { maximumFractionDigits: 0, maximumSignificantDigits: 3, roundingPriority: "morePrecision" };
const formatAmount = createFormatter(AMOUNT_OPTIONS);
const formatExact = createFormatter({ maximumSignificantDigits: 15 });
const formatSignedAmount = createFormatter({ ...AMOUNT_OPTIONS, signDisplay: "exceptZero" });
const formatWholePercent = createFormatter({ style: "percent" });
const formatSmallPercent = createFormatter({ style: "percent", minimumFractionDigits: 1, signDisplay: "negative" });
const formatPercent = (value) => (Math.abs(value) < 0.0995 ? formatSmallPercent : formatWholePercent)(value);
const formatSignedPercent = (value) => (value >= 0.0005 ? "+" : "") + formatPercent(value);
const formatRange = (low, high, format) => (low === null ? "–" : `${format(low)} to ${format(high)}`);

const getElement = (id) => document.getElementById(id);
const escapeHtml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function createElement(tag, children, properties = {}) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) element.append(child);
  return element;
}

/** Replaces the content of the table `id`. Each cell is a string or a node. */
function fillTable(id, headings, rows) {
  const createRow = (tag, cells) => createElement("tr", cells.map((cell) => createElement(tag, [cell])));
  getElement(id).replaceChildren(
    createElement("thead", [createRow("th", headings)]),
    createElement("tbody", rows.map((cells) => createRow("td", cells))),
  );
}

const getRecord = (columns, index) => Object.fromEntries(Object.entries(columns).map(([key, values]) => [key, values[index]]));

/** Returns the selected node's rows of the layer `name`, as objects. */
function getLayerRows(name) {
  const { starts, columns } = payload.layers[name];
  const start = starts[selectedNode];
  return Array.from({ length: starts[selectedNode + 1] - start }, (_, offset) => getRecord(columns, start + offset));
}

/** Returns the decompressed text of the base64 script element `id`. */
function decodeElement(id) {
  const bytes = Uint8Array.from(atob(getElement(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}
