// The selected node's summary and tables, printing, and start-up.

function renderNodeSummary(node) {
  const tested = node.tested_count < node.series_count ? `, on ${formatExact(node.tested_count)} of its series` : "";
  getElement("node-summary").textContent = [
    node.total !== null && `${node.name}${node.scope && ` (${node.scope})`}: ${formatAmount(node.total)} for ${payload.horizonText}.`,
    node.low !== null && `Likely ${formatRange(node.low, node.high, formatAmount)}.`,
    node.total_error !== null && `Past miss: ${formatPercent(node.total_error)}${tested}.`,
  ].filter(Boolean).join(" ");
}

function renderForecastTable(forecast, levels) {
  getElement("number-section").hidden = !forecast.length;
  fillTable(
    "numbers",
    ["Date", "Forecast", ...levels.map((level) => `${level}% range`)],
    forecast.map((row) => [
      payload.labels[row.date],
      formatExact(row.value),
      ...levels.map((level) => formatRange(row[`lo-${level}`], row[`hi-${level}`], formatExact)),
    ]),
  );
}

function renderCauseTable(node) {
  const causes = getLayerRows("causes"), { texts } = payload;
  const createLabel = (row) => createElement("span", [texts[row.text], " ", createElement("small", [row.kind])]);
  const selectColumns = (cells) => (node.series_count > 1 ? cells : cells.toSpliced(2, 1));
  getElement("cause-section").hidden = !causes.length;
  fillTable(
    "causes",
    selectColumns(["What", "When", "Applies to", "Adds"]),
    causes.map((row) => selectColumns([createLabel(row), texts[row.when], texts[row.scope], formatSignedAmount(row.effect)])),
  );
  const coverage = node.explained_count ? `cover only ${formatExact(node.explained_count)} of these series` : "were not measured here";
  getElement("cause-caveat").textContent = node.explained_count < node.series_count
    ? `Causes other than adjustments and statements ${coverage}.`
    : "";
}

const getNodeKey = (node) => `${payload.nodes.group[node]}: ${payload.nodes.name[node]}`;

/** Returns the node in the URL's fragment, or 0. */
function findLinkedNode() {
  const key = new URLSearchParams(location.hash.slice(1)).get("chart");
  return Math.max(payload.nodes.name.findIndex((_, node) => getNodeKey(node) === key), 0);
}

function renderNode(node) {
  selectedNode = getElement("node-select").value = node;
  const record = getRecord(payload.nodes, node), forecast = getLayerRows("forecast");
  const levels = payload.levels.filter((level) => forecast.some((row) => row[`lo-${level}`] !== null));
  renderNodeSummary(record);
  drawChart(forecast, levels);
  renderForecastTable(forecast, levels);
  renderCauseTable(record);
  drawFusionCharts();
  highlightSelectedRow();
}

/** Renders `node`, and records it in the URL's fragment so that a reload restores it. */
function selectNode(node) {
  renderNode(node);
  history.replaceState(null, "", `#${new URLSearchParams({ chart: getNodeKey(node) })}`);
}

/** While the page prints, the table has every row and the forecast's numbers are expanded. */
function bindPrintEvents() {
  let wasOpen;
  const setPrinting = (isPrinting) => {
    if (isPrinting === tableState.isPrinting) return;
    const section = getElement("number-section");
    if (isPrinting) wasOpen = section.open;
    section.open = isPrinting || wasOpen;
    tableState.isPrinting = isPrinting;
    renderNodeTable();
    resizeCharts(isPrinting);
  };
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
}

async function main() {
  const [plotlySource, json] = await Promise.all(["plotly", "payload"].map(decodeElement));
  document.head.append(createElement("script", [plotlySource])); // The policy allows it by its hash.
  payload = JSON.parse(json);
  const select = getElement("node-select");
  for (const label of listGroups()) {
    const options = listGroupNodes(label).map((node) => new Option(payload.nodes.name[node], node));
    select.append(createElement("optgroup", options, { label }));
  }
  select.onchange = () => selectNode(Number(select.value));
  addEventListener("hashchange", () => renderNode(findLinkedNode()));
  bindChartControls();
  bindTableControls();
  bindPrintEvents();
  const hasOneNode = payload.nodes.name.length === 1;
  for (const id of ["node-list", "node-control", "node-summary"]) getElement(id).hidden = hasOneNode;
  getElement("placeholder").hidden = true;
  getElement("node-view").hidden = false;
  renderNodeTable();
  renderNode(findLinkedNode());
}

main();
