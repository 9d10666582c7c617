// Plotly, in the page's colours.

const SERIES = [
  "#2f8fd0", "#e39a22", "#2fa774", "#d6604d", "#9273d1", "#3db5c0", "#c969a8", "#8c9a3a", "#a07555", "#7d8b99",
];
const WHOLE_AXIS = { autorange: true, range: undefined };
const drawnCharts = new Set();

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function seriesColour(index) {
  return SERIES[index % SERIES.length];
}

// Plotly reads labels as a kind of HTML.
function label(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// A click on a point whose `customdata` is an attempt's id opens that attempt.
function chart(height, traces, { xaxis, yaxis, ...layout } = {}) {
  const node = el("div.chart", { style: `height: ${height}px` });
  node.figure = {
    data: traces,
    layout: {
      height,
      margin: { l: 8, r: 16, t: 12, b: 8 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: "system-ui, sans-serif", size: 12, color: colour("soft") },
      hovermode: "closest",
      showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", uirevision: "kept" },
      xaxis: axis(xaxis),
      yaxis: axis(yaxis),
      ...layout,
    },
    config: { responsive: true, displayModeBar: false, showTips: false, doubleClick: false },
  };
  return node;
}

function axis({ title, ...rest } = {}) {
  const style = { gridcolor: colour("line"), zeroline: false, automargin: true, exponentformat: "e" };
  return { ...style, title: title && { text: label(title), standoff: 8 }, ...rest };
}

// Plotly measures its element, so it draws only when that is on the page.
function drawCharts() {
  for (const node of drawnCharts) {
    if (!node.isConnected && drawnCharts.delete(node)) Plotly.purge(node);
  }
  return Promise.all([...document.querySelectorAll(".chart")].map(drawChart));
}

async function drawChart(node) {
  const wanted = JSON.stringify(node.figure);
  if (node.drawn === wanted) return;
  node.drawn = wanted;
  const figure = JSON.parse(wanted);
  for (const [name, zoom] of Object.entries(node.zoom ?? {})) Object.assign(figure.layout[name], zoom);
  const drawing = Plotly.react(node, figure);
  if (!drawnCharts.has(node)) listenTo(node);
  await drawing;
}

function listenTo(node) {
  drawnCharts.add(node);
  node.on("plotly_click", ({ points: [point] }) => {
    if (Number.isInteger(point.customdata)) go({ attempt: point.customdata, tab: "" });
  });
  node.on("plotly_relayout", (changes) => rememberZoom(node, Object.keys(changes)));
  node.on("plotly_doubleclick", () => resetZoom(node));
  // Plotly would take a swipe for a zoom. A tap still reaches it, as a click.
  node.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
}

// Plotly's own memory of a zoom gives way whenever the figure asks for another range, as a new record makes it do.
function rememberZoom(node, changed) {
  for (const name of ["xaxis", "yaxis"].filter((name) => changed.some((key) => key.startsWith(`${name}.`)))) {
    const { range, autorange } = node.layout[name];
    node.zoom = { ...node.zoom, [name]: autorange ? WHOLE_AXIS : { range: [...range] } };
  }
}

// Plotly's own reset returns to the range that it first drew, which a live run soon leaves. This one returns to the
// page's own range, and from there goes to the range of all points.
function resetZoom(node) {
  node.zoom = node.zoom ? undefined : { yaxis: WHOLE_AXIS };
  node.drawn = null;
  setTimeout(() => drawChart(node));  // Plotly has not yet finished with the click.
}

function attemptPoints(attempts, y, name, marker) {
  return {
    name,
    marker,
    mode: "markers",
    x: attempts.map((one) => Math.max(0, one.id)),
    y: attempts.map(y),
    customdata: attempts.map((one) => one.id),
    text: attempts.map((one) => label(`${attemptName(one.id)}, ${one.operator}: ${scoreOrOutcome(one)}`)),
    hoverinfo: "text",
  };
}

// A best score holds from the attempt that reached it until the next gain, or until the `last` attempt.
function stepTrace(gains, last, line) {
  const steps = [...gains, [last, gains.at(-1)[1]]];
  const [x, y] = [0, 1].map((axis) => steps.map((step) => step[axis]));
  return { x, y, mode: "lines", line: { shape: "hv", simplify: false, ...line }, hoverlabel: { namelength: -1 } };
}

function scoreOrOutcome({ score, outcome }) {
  return score === null ? outcome : number(score);
}

function segments(pairs, name, line) {
  const along = (axis) => pairs.flatMap(([from, to]) => [from[axis], to[axis], null]);
  return { name, line, mode: "lines", hoverinfo: "skip", x: along(0), y: along(1) };
}
