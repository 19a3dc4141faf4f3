// The table of all series and totals: sorting, search and pagination.

const PAGE_SIZE = 25;
const tableState = { sortKey: "total", isDescending: true, pageIndex: 0, isPrinting: false };
let nodeTokens;

const listGroups = () => [...new Set(payload.nodes.group)];
const listGroupNodes = (group) => payload.nodes.group.flatMap((nodeGroup, node) => (nodeGroup === group ? [node] : []));

/** Returns the columns. `isWideOnly` ones are hidden on a phone. */
function listColumns() {
  const hasSteps = payload.horizon > 1;
  return [
    { key: "name", label: "Name" },
    { key: "total", label: "Forecast", format: (row) => formatAmount(row.total) },
    payload.totalLevel && { key: "low", label: `${payload.totalLevel}% range`, format: (row) => formatRange(row.low, row.high, formatAmount), isWideOnly: true },
    { key: "total_error", label: hasSteps ? "Miss on the total" : "Miss", format: (row) => formatPercent(row.total_error) },
    hasSteps && { key: "step_error", label: `Miss per ${payload.stepText}`, format: (row) => formatPercent(row.step_error), isWideOnly: true },
    { key: "bias", label: "Bias", format: (row) => formatSignedPercent(row.bias) },
    { key: "change", label: "Change", format: (row) => formatSignedPercent(row.change) },
  ].filter(Boolean);
}

/** Returns the `nodes` to list, and a `status` that describes the search, which covers all groups. */
function filterNodes() {
  const query = getElement("search").value.trim();
  if (!query) {
    const nodes = tableState.isPrinting ? [...payload.nodes.name.keys()] : listGroupNodes(getElement("group-select").value);
    return { nodes, status: "" };
  }
  nodeTokens ??= payload.nodes.name.map((name, node) => tokenizeText(`${name} ${payload.nodes.group[node] === "Series" ? "" : "total"}`));
  const { indices: nodes, isApproximate } = searchDocuments(nodeTokens, query);
  if (!nodes.length) return { nodes, status: `No series or total matches “${query}”.` };
  const count = `${formatExact(nodes.length)} ${isApproximate ? "close " : ""}${nodes.length === 1 ? "match" : "matches"}`;
  return { nodes, status: `${count} for “${query}”.` };
}

/** Sorts `nodes` within each group, with missing values last. */
function sortNodes(nodes) {
  const values = payload.nodes[tableState.sortKey], groups = listGroups();
  const compareValues = tableState.sortKey === "name" ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
  const getGroupIndex = (node) => groups.indexOf(payload.nodes.group[node]);
  return nodes.sort((a, b) => (
    getGroupIndex(a) - getGroupIndex(b)
    || (values[a] === null) - (values[b] === null)
    || (tableState.isDescending ? -1 : 1) * compareValues(values[a], values[b])
  ));
}

function createNameCell(node, { name, scope }) {
  const button = createElement("button", [name], { value: node });
  button.onclick = () => {
    selectNode(node);
    getElement("node-view").scrollIntoView();
  };
  return createElement("span", [button, " ", createElement("small", [scope])]);
}

/** Marks the selected node's row in place, so that the focus stays on its button. */
function highlightSelectedRow() {
  for (const button of getElement("nodes").querySelectorAll("td button")) {
    button.closest("tr").setAttribute("aria-current", Number(button.value) === selectedNode);
  }
}

function renderNodeTable() {
  const { nodes, status } = filterNodes(), columns = listColumns();
  const start = tableState.pageIndex * PAGE_SIZE, sortedNodes = sortNodes(nodes);
  const pageNodes = tableState.isPrinting ? sortedNodes : sortedNodes.slice(start, start + PAGE_SIZE);
  fillTable(
    "nodes",
    // Chromium does not repeat a heading's button on later sheets.
    columns.map(({ key, label }) => (tableState.isPrinting ? label : createElement("button", [label], { onclick: () => sortTable(key) }))),
    pageNodes.map((node) => {
      const row = getRecord(payload.nodes, node);
      return columns.map(({ format }) => (format ? format(row) : createNameCell(node, row)));
    }),
  );
  const table = getElement("nodes");
  for (const row of table.rows) {
    columns.forEach(({ isWideOnly }, index) => row.cells[index].classList.toggle("wide-only", Boolean(isWideOnly)));
  }
  const sortedHeading = table.rows[0].cells[columns.findIndex(({ key }) => key === tableState.sortKey)];
  sortedHeading.setAttribute("aria-sort", tableState.isDescending ? "descending" : "ascending");
  table.hidden = !nodes.length;
  highlightSelectedRow();
  getElement("search-status").textContent = status;
  getElement("pager").hidden = nodes.length <= PAGE_SIZE;
  // A `disabled` button would lose the focus.
  getElement("previous").ariaDisabled = start === 0;
  getElement("next").ariaDisabled = start + PAGE_SIZE >= nodes.length;
  getElement("page-status").textContent = `${formatRange(start + 1, start + pageNodes.length, formatExact)} of ${formatExact(nodes.length)}`;
}

function showPage(pageIndex) {
  tableState.pageIndex = pageIndex;
  renderNodeTable();
}

function sortTable(key) {
  tableState.isDescending = key === tableState.sortKey ? !tableState.isDescending : key !== "name";
  tableState.sortKey = key;
  showPage(0);
  getElement("nodes").querySelector("th[aria-sort] button").focus();
}

function bindTableControls() {
  const groupSelect = getElement("group-select"), search = getElement("search");
  groupSelect.append(...listGroups().toReversed().map((group) => new Option(group, group)));
  groupSelect.onchange = () => {
    search.value = "";
    showPage(0);
  };
  search.oninput = () => showPage(0);
  for (const [id, offset] of [["previous", -1], ["next", 1]]) {
    getElement(id).onclick = () => {
      if (getElement(id).ariaDisabled !== "true") showPage(tableState.pageIndex + offset);
    };
  }
}
