// The selected node's chart with its zoom, and the charts of the fusion.

const FORECAST_COLOR = "#1f6fb2", HISTORY_COLOR = "#323f4b", GRID_COLOR = "#e8edf2";
const BAND_COLOR = "rgba(31, 111, 178, 0.14)";
const MARKER_STYLES = {
  input: { color: "#b7791f", symbol: "triangle-up", glyph: "▲" },
  event: { label: "Event", color: "#7b4fb5", symbol: "diamond", glyph: "◆" },
  holiday: { label: "Holiday", color: "#1b7f4b", symbol: "star", glyph: "★" },
  note: { label: "Note", color: "#0e8a9a", symbol: "circle", glyph: "●" },
  adjustment: { label: "Adjustment", color: "#c2410c", symbol: "square", glyph: "■" },
  statement: { label: "Statement", color: "#b4235a", symbol: "triangle-down", glyph: "▼" },
};
const CHART_HEIGHT = 300, MARKER_ROW_HEIGHT = 16;
const PRINT_WIDTH = 680; // Fits A4 and Letter.
const HOVER_LINE_PATTERN = /\S.{0,58}(?=\s|$)|\S{60}/gu;
const INITIAL_HISTORY_HORIZONS = 2, MIN_INITIAL_HISTORY_STEPS = 8;
const ZOOM_FACTOR = 2, PAN_FRACTION = 0.5, Y_PADDING_FRACTION = 0.06;

// The x ranges are in milliseconds, or in steps for series without dates.
let viewport;

/** Converts a value of Plotly's x axis, which is a date with no time zone or a step, to a number. */
function parseAxisValue(value) {
  if (typeof value === "number") return value;
  const [day, time = "00:00"] = value.split(/[ T]/);
  return Date.parse(`${day}T${time.includes(":") ? time : `${time}:00`}Z`);
}

const formatAxisValue = (value) => (typeof payload.dates[0] === "number" ? value : new Date(value).toISOString().slice(0, -1));
const getX = (row) => parseAxisValue(payload.dates[row.date]);

function drawPlot(id, traces, height, layout, config = {}) {
  getElement(id).style.height = `${height}px`; // Plotly fills this, also after a resize.
  return Plotly.react(id, traces, {
    height,
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", color: HISTORY_COLOR },
    dragmode: false,
    ...layout,
    xaxis: { automargin: true, showgrid: false, zeroline: false, ...layout.xaxis },
    yaxis: { automargin: true, gridcolor: GRID_COLOR, zeroline: false, ...layout.yaxis },
  }, { displayModeBar: false, responsive: true, showTips: false, ...config });
}

function buildTrace(rows, key, attributes) {
  return { x: rows.map((row) => payload.dates[row.date]), y: rows.map((row) => row[key]), mode: "lines", ...attributes };
}

/** Returns a trace whose hover text has each point's date, value and intervals at `levels`. */
function buildValueTrace(rows, name, line, mode, levels = []) {
  const text = rows.map((row) => [
    payload.labels[row.date],
    `${name}: ${formatExact(row.value)}`,
    ...levels.map((level) => `${level}% range: ${formatRange(row[`lo-${level}`], row[`hi-${level}`], formatExact)}`),
  ].join("<br>"));
  return buildTrace(rows, "value", { name, line, mode, marker: { size: 5 }, text, hoverinfo: "text" });
}

function buildBandTraces(forecast, level) {
  const [low, high] = [`lo-${level}`, `hi-${level}`];
  if (forecast.length === 1) {
    const bounds = [low, high].map((key) => ({ date: forecast[0].date, value: forecast[0][key] }));
    return [buildTrace(bounds, "value", { line: { width: 12, color: BAND_COLOR }, hoverinfo: "skip" })];
  }
  const edge = { line: { width: 0 }, hoverinfo: "skip" };
  return [buildTrace(forecast, low, edge), buildTrace(forecast, high, { ...edge, fill: "tonexty", fillcolor: BAND_COLOR })];
}

/** Returns row `rowIndex` of the strip under the chart, with one marker for each date. */
function buildMarkerTrace(markers, kind, rowIndex) {
  const linesByDate = new Map();
  for (const marker of markers.filter((marker) => marker.kind === kind)) {
    const lines = payload.texts[marker.text].match(HOVER_LINE_PATTERN) ?? [];
    linesByDate.set(marker.date, [...(linesByDate.get(marker.date) ?? []), ...lines.map(escapeHtml)]);
  }
  const { color, symbol } = MARKER_STYLES[kind];
  return buildTrace([...linesByDate.keys()].map((date) => ({ date, rowIndex })), "rowIndex", {
    name: kind,
    mode: "markers",
    yaxis: "y2",
    marker: { color, symbol, size: 9 },
    text: [...linesByDate].map(([date, lines]) => [payload.labels[date], ...lines].join("<br>")),
    hoverinfo: "text",
  });
}

function drawLegend(entries) {
  getElement("legend").replaceChildren(...entries.map(({ glyph, color, label }) => (
    createElement("span", [createElement("b", [glyph], { style: `color: ${color}` }), label ?? payload.covariateNames])
  )));
}

/** Returns the x ranges of the chart, and the points that its y range must contain. */
function buildViewport(history, backtest, forecast, levels) {
  const rows = [...history, ...forecast];
  const [first, last] = [rows[0], rows.at(-1)].map(getX);
  const step = (last - first) / (rows.length - 1) || 1;
  const historySteps = Math.max(INITIAL_HISTORY_HORIZONS * payload.horizon, MIN_INITIAL_HISTORY_STEPS);
  const keys = ["value", ...levels.flatMap((level) => [`lo-${level}`, `hi-${level}`])];
  return {
    step,
    fullRange: [first - step / 2, last + step / 2],
    initialRange: [getX(history.at(-historySteps) ?? history[0]) - step / 2, last + step / 2],
    points: [...rows, ...backtest].flatMap((row) => keys.flatMap((key) => (Number.isFinite(row[key]) ? [[getX(row), row[key]]] : []))),
  };
}

/** Returns the y range that fits the points within `xRange`, or all points if it has none. */
function computeYRange(xRange) {
  const visible = viewport.points.filter(([x]) => x >= xRange[0] && x <= xRange[1]);
  const values = (visible.length ? visible : viewport.points).map(([, y]) => y);
  const [low, high] = [Math.min, Math.max].map((select) => values.reduce((a, b) => select(a, b)));
  const padding = Y_PADDING_FRACTION * (high - low || Math.abs(high) || 1);
  return [low - padding, high + padding];
}

const getXRange = () => getElement("chart").layout.xaxis.range.map(parseAxisValue);

/** Shows `[start, end]`, resized and moved as needed to lie within the data. */
function setXRange([start, end]) {
  const [first, last] = viewport.fullRange;
  const width = Math.min(Math.max(end - start, 2 * viewport.step), last - first);
  const left = Math.min(Math.max((start + end - width) / 2, first), last - width);
  const range = [left, left + width];
  return Plotly.relayout("chart", { "xaxis.range": range.map(formatAxisValue), "yaxis.range": computeYRange(range) });
}

/** Scales the x range by `factor`. Its right edge stays, so that the forecast stays in view. */
function zoomChart(factor) {
  const [start, end] = getXRange();
  return setXRange([end - factor * (end - start), end]);
}

function panChart(fraction) {
  const range = getXRange();
  return setXRange(range.map((x) => x + fraction * (range[1] - range[0])));
}

const resetChart = () => setXRange(viewport.initialRange);

function drawChart(forecast, levels) {
  const [history, backtest, markers] = ["history", "backtest", "markers"].map(getLayerRows);
  getElement("no-chart").hidden = history.length > 0;
  for (const id of ["chart", "legend", "zoom-controls", "chart-hint"]) getElement(id).hidden = !history.length;
  if (!history.length) return;
  const kinds = Object.keys(MARKER_STYLES).filter((kind) => markers.some((marker) => marker.kind === kind));
  const stripHeight = kinds.length * MARKER_ROW_HEIGHT, height = CHART_HEIGHT + stripHeight;
  const hasGaps = history.length === 1 || history.some((row) => row.value === null);
  const traces = [
    ...levels.flatMap((level) => buildBandTraces(forecast, level)),
    buildValueTrace(backtest, "Past forecast", { color: FORECAST_COLOR, width: 1.3, dash: "dot" }, backtest.length > 1 ? "lines" : "markers"),
    buildValueTrace(history, "Actual", { color: HISTORY_COLOR, width: 1.5 }, hasGaps ? "lines+markers" : "lines"),
    buildValueTrace(forecast, "Forecast", { color: FORECAST_COLOR, width: 2.5 }, "lines+markers", levels),
    ...kinds.map((kind, rowIndex) => buildMarkerTrace(markers, kind, rowIndex)),
  ];
  drawLegend([
    { glyph: "━", color: HISTORY_COLOR, label: "Actual" },
    ...(forecast.length ? [{ glyph: "━", color: FORECAST_COLOR, label: "Forecast" }] : []),
    ...(levels.length ? [{ glyph: "█", color: "#b9d2e6", label: `Likely range (${levels.join("% and ")}%)` }] : []),
    ...(backtest.length ? [{ glyph: "┅", color: FORECAST_COLOR, label: "Past forecasts" }] : []),
    ...kinds.map((kind) => MARKER_STYLES[kind]),
  ]);
  viewport = buildViewport(history, backtest, forecast, levels);
  const cutoff = payload.dates[history.at(-1).date], isFirstDraw = !getElement("chart").layout;
  drawPlot("chart", traces, height, {
    showlegend: false,
    hovermode: "closest",
    hoverdistance: -1,
    // On a touch screen, a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { anchor: kinds.length ? "y2" : "y", range: viewport.initialRange.map(formatAxisValue) },
    yaxis: { domain: [stripHeight / height, 1], tickformat: ",~r", fixedrange: true, range: computeYRange(viewport.initialRange) },
    yaxis2: { domain: [0, stripHeight / height], range: [kinds.length - 0.4, -0.6], visible: false, fixedrange: true },
    shapes: [{ type: "line", x0: cutoff, x1: cutoff, yref: "paper", y0: 0, y1: 1, line: { color: "#9fb3c8", width: 1 } }],
  }, { scrollZoom: true, doubleClick: false });
  if (isFirstDraw) {
    // A drag or the wheel sets each end separately, unlike `setXRange`.
    getElement("chart").on("plotly_relayout", (update) => "xaxis.range[0]" in update && setXRange(getXRange()));
    getElement("chart").on("plotly_doubleclick", resetChart);
  }
}

function drawFusionCharts() {
  if (!getElement("technical").open || !getElement("spectrum")) return;
  const [spectrum, attention] = ["spectrum", "attention"].map(getLayerRows);
  getElement("fusion-caption").textContent = spectrum.length
    ? `${payload.nodes.name[selectedNode]}: the strength of each cycle before and after the text is fused in, and any attention to notes.`
    : "Pick one of the largest series above to see its spectrum.";
  getElement("spectrum").hidden = !spectrum.length;
  getElement("attention").hidden = !attention.length;
  const legend = { orientation: "h", y: 1.15 };
  if (spectrum.length) {
    const traces = [["before", HISTORY_COLOR], ["after", FORECAST_COLOR]].map(([name, color]) => (
      { name, x: spectrum.map((row) => row.frequency), y: spectrum.map((row) => row[name]), mode: "lines", line: { color } }
    ));
    const axes = { xaxis: { title: { text: "cycles a step" } }, yaxis: { title: { text: "amplitude" } } };
    drawPlot("spectrum", traces, CHART_HEIGHT, { legend, ...axes });
  }
  if (attention.length) {
    const traces = payload.bands.map((name) => buildTrace(attention, name, { name: `cycles of ${name}`, type: "bar" }));
    drawPlot("attention", traces, CHART_HEIGHT, { legend, yaxis: { title: { text: "attention" } } });
  }
}

/** Gives each chart the width of a sheet of paper, or again that of the page. */
function resizeCharts(isPrinting) {
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(chart, isPrinting ? { width: PRINT_WIDTH } : { width: null, autosize: true });
  }
}

function bindChartControls() {
  getElement("zoom-in").onclick = () => zoomChart(1 / ZOOM_FACTOR);
  getElement("zoom-out").onclick = () => zoomChart(ZOOM_FACTOR);
  getElement("pan-earlier").onclick = () => panChart(-PAN_FRACTION);
  getElement("pan-later").onclick = () => panChart(PAN_FRACTION);
  getElement("zoom-reset").onclick = resetChart;
  getElement("technical").ontoggle = drawFusionCharts;
}
