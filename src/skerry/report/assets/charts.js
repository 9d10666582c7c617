// Plotly, in the page's colours.

const SERIES = ["#2f8fd0", "#e39a22", "#2fa774", "#d6604d", "#9273d1", "#3db5c0", "#c969a8", "#8c9a3a", "#a07555", "#7d8b99"];
const OUTCOMES = {
  ok: "#2fa774", duplicate: "#a3afbb", no_edit: "#9273d1", truncated: "#3db5c0", invalid: "#e39a22",
  error: "#d6604d", timeout: "#a07555", memory: "#c969a8", evaluator_error: "#8c1d18", refused: "#4a5b8c",
  pending: "#d5dbe1",
};
const undrawn = [];

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// Plotly reads labels as a kind of HTML.
function label(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// A click on a point whose `customdata` is an attempt's id opens that attempt.
function chart(height, traces, { xaxis, yaxis, ...layout } = {}) {
  const node = el("div.chart");
  node.style.height = `${height}px`;
  const axis = ({ title, ...rest } = {}) => ({
    gridcolor: colour("line"), zeroline: false, automargin: true, title: title && { text: label(title), standoff: 8 }, ...rest,
  });
  undrawn.push(async () => {
    await Plotly.newPlot(node, traces, {
      height, margin: { l: 8, r: 12, t: 8, b: 8 }, paper_bgcolor: "transparent", plot_bgcolor: "transparent",
      font: { family: "system-ui, sans-serif", size: 12, color: colour("soft") }, hovermode: "closest", showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
      xaxis: axis(xaxis), yaxis: axis(yaxis), ...layout,
    }, { responsive: true, displayModeBar: false });
    node.on("plotly_click", ({ points: [point] }) => Number.isInteger(point.customdata) && inspect(point.customdata));
  });
  return node;
}

// Plotly measures its element, so it draws only when that is on the page.
function drawCharts() {
  return Promise.all(undrawn.splice(0).map((draw) => draw()));
}

function attemptPoints(attempts, y, name, marker) {
  return {
    name, marker, mode: "markers", x: attempts.map((one) => Math.max(0, one.id)), y: attempts.map(y),
    customdata: attempts.map((one) => one.id), text: attempts.map((one) => label(`${one.operator}: ${number(one.score)}`)),
    hovertemplate: "#%{customdata} %{text}<extra></extra>",
  };
}

function segments(pairs, name, line) {
  const along = (axis) => pairs.flatMap(([from, to]) => [from[axis], to[axis], null]);
  return { name, line, mode: "lines", hoverinfo: "skip", x: along(0), y: along(1) };
}
