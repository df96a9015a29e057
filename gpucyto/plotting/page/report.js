"use strict";
// Nodes are indexed from 0 here and shown from 1. Users' text is only ever set through textContent.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const nodeCount = data.positions.length;
const ALL = data.samples.length; // the row that holds all samples together
const tree = byId("tree");

function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Float32Array(bytes.buffer);
}

const radii = unpack(data.radii);
for (const statistic of [data.median, data.fold]) if (statistic) statistic.values = unpack(statistic.values);

const selected = new Set();
let groups = new Map(data.groups.map(([node, name]) => [node - 1, name]));
let profiled = null;

function add(parent, tag, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

// Values

const sample = () => Number(byId("sample").value);
const marker = () => Number(byId("marker").value);
const statistic = () => data[byId("statistic").value];
const statisticName = () => byId("statistic").selectedOptions[0].text;
const valueOf = (node, of = marker()) => statistic().values[(of * (ALL + 1) + sample()) * nodeCount + node];
const format = (value) => (Number.isNaN(value) ? "none" : Math.abs(value) < 1000 ? value.toFixed(2) : value.toFixed(0));

function shareOfScale(value, of) {
  const [low, high] = statistic().limits[of];
  return Math.min(Math.max((value - low) / (high - low), 0), 1);
}

function colorOf(value, of = marker()) {
  const { colors } = statistic();
  return Number.isNaN(value) ? "#d4d4d4" : colors[Math.round(shareOfScale(value, of) * (colors.length - 1))];
}

function sizeOf(node) {
  const counts = data.counts[sample()];
  const percent = (100 * counts[node]) / counts.reduce((sum, count) => sum + count);
  return `${counts[node].toLocaleString("en")} events (${percent.toFixed(2)}%)`;
}

// Drawing

const place = (node) => [data.positions[node][0], -data.positions[node][1]];
for (const [parent, child] of data.edges) {
  const [[x1, y1], [x2, y2]] = [place(parent - 1), place(child - 1)];
  add(byId("edges"), "line", { x1, y1, x2, y2 });
}
const circles = data.positions.map((_, node) =>
  add(byId("nodes"), "circle", { cx: place(node)[0], cy: place(node)[1], "data-node": node + 1 }),
);

function draw() {
  circles.forEach((circle, node) => {
    circle.setAttribute("r", radii[sample() * nodeCount + node]);
    circle.setAttribute("fill", colorOf(valueOf(node)));
    circle.classList.toggle("selected", selected.has(node));
  });
  const [low, high] = statistic().limits[marker()];
  const shown = circles.map((_, node) => valueOf(node));
  byId("low").textContent = (shown.some((value) => value < Math.fround(low)) ? "≤ " : "") + format(low);
  byId("high").textContent = (shown.some((value) => value > Math.fround(high)) ? "≥ " : "") + format(high);
  byId("ramp").style.background = `linear-gradient(to right, ${statistic().colors})`;
  const lacksReference = statistic() === data.fold && data.references[sample()] === "";
  byId("notice").textContent = lacksReference ? "This sample has no reference." : "";
  byId("add-group").disabled = !selected.size;
  drawProfile();
}

function drawProfile() {
  if (profiled === null) return;
  byId("profile-title").textContent = `Node ${profiled + 1}: ${sizeOf(profiled)}`;
  byId("profile").replaceChildren();
  data.markers.forEach((name, of) => {
    const [row, value] = [add(byId("profile"), "tr"), valueOf(profiled, of)];
    add(row, "th", {}, name);
    add(row, "td", {}, format(value));
    const bar = add(add(row, "td"), "div");
    bar.style.width = `${100 * (shareOfScale(value, of) || 0)}%`;
    bar.style.background = colorOf(value, of);
  });
}

// Groups

function drawGroups() {
  byId("groups").replaceChildren();
  byId("bubbles").replaceChildren();
  [...new Set(groups.values())].forEach((name, at) => {
    const color = data.groupColors[at % data.groupColors.length];
    const members = [...groups.keys()].filter((node) => groups.get(node) === name);
    const links = data.edges.filter((ends) => ends.every((node) => groups.get(node - 1) === name));
    const rings = members.map((node) => {
      const [[x, y], radius] = [place(node), radii[ALL * nodeCount + node]];
      return `M${x - radius},${y}a${radius},${radius} 0 1 0 0,-0.001`;
    });
    const strokes = links.map(([parent, child]) => `M${place(parent - 1)}L${place(child - 1)}`);
    add(byId("bubbles"), "path", { d: [...rings, ...strokes].join(""), stroke: color });

    const item = add(byId("groups"), "li");
    item.style.borderColor = color;
    add(item, "button", { title: "Select its nodes" }, `${name} (${members.length})`).onclick = () => select(members);
    add(item, "button", { title: "Remove this group" }, "×").onclick = () => {
      members.forEach((node) => groups.delete(node));
      drawGroups();
    };
  });
  byId("download").disabled = !groups.size;
}

function select(nodes, keep = false) {
  if (!keep) selected.clear();
  nodes.forEach((node) => selected.add(node));
  draw();
}

byId("naming").onsubmit = (event) => {
  event.preventDefault();
  const name = byId("group-name").value.trim();
  if (!name) return;
  selected.forEach((node) => groups.set(node, name));
  byId("group-name").value = "";
  select([]);
  drawGroups();
};

byId("suggest").onclick = () => {
  groups = new Map([...data.suggested.entries(), ...groups]); // named nodes keep their names
  drawGroups();
};

byId("download").onclick = () => {
  // A leading apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (name) => `"${name.replace(/^(?=[-=+@])(?![-+]?[\d.]+$)/, "'").replaceAll('"', '""')}"`;
  const rows = [...groups].sort(([a], [b]) => a - b).map(([node, name]) => `${node + 1},${cell(name)}\n`);
  const href = URL.createObjectURL(new Blob(["node,group\n", ...rows], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "groups.csv" }).click();
};

// Zooming, moving and pointing

let view;
let drag = null;

function show(box) {
  view = box;
  tree.setAttribute("viewBox", box.join(" "));
}

function boxAround(points, margin = 0) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, top] = [Math.min(...xs) - margin, Math.min(...ys) - margin];
  return [left, top, Math.max(...xs) + margin - left, Math.max(...ys) + margin - top];
}

function pointed(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(tree.getScreenCTM().inverse());
  return [x, y];
}

function drawLasso(box) {
  ["x", "y", "width", "height"].forEach((name, at) => byId("lasso").setAttribute(name, box[at]));
}

byId("reset").onclick = () => show(boxAround(circles.map((_, node) => place(node)), 1.5));

tree.onwheel = (event) => {
  event.preventDefault();
  const [[x, y], factor] = [pointed(event), event.deltaY > 0 ? 1.2 : 1 / 1.2];
  show([x + (view[0] - x) * factor, y + (view[1] - y) * factor, view[2] * factor, view[3] * factor]);
};

tree.onpointerdown = (event) => {
  drag = { from: pointed(event), pixel: [event.clientX, event.clientY], node: circles.indexOf(event.target) };
  tree.setPointerCapture(event.pointerId);
};

tree.onpointermove = (event) => {
  const [node, tooltip, [x, y]] = [circles.indexOf(event.target), byId("tooltip"), pointed(event)];
  tooltip.hidden = node < 0;
  if (node >= 0) {
    const title = `Node ${node + 1}${groups.has(node) ? `, ${groups.get(node)}` : ""}`;
    tooltip.textContent = `${title}\n${sizeOf(node)}\n${data.markers[marker()]} ${statisticName()}: ${format(valueOf(node))}`;
    Object.assign(tooltip.style, { left: `${event.clientX + 14}px`, top: `${event.clientY + 14}px` });
  }
  if (!drag) return;
  drag.moved ||= Math.hypot(event.clientX - drag.pixel[0], event.clientY - drag.pixel[1]) > 4;
  if (!drag.moved) return;
  if (event.shiftKey) drawLasso((drag.box = boxAround([drag.from, [x, y]])));
  else show([view[0] + drag.from[0] - x, view[1] + drag.from[1] - y, view[2], view[3]]);
};

tree.onpointerleave = () => (byId("tooltip").hidden = true);

tree.onpointerup = (event) => {
  if (drag?.box) {
    const [left, top, width, height] = drag.box;
    const inside = ([x, y]) => x >= left && x <= left + width && y >= top && y <= top + height;
    select([...circles.keys()].filter((node) => inside(place(node))), true);
    drawLasso([0, 0, 0, 0]);
  } else if (drag && !drag.moved) {
    if (drag.node >= 0) profiled = drag.node;
    const unselects = event.shiftKey && selected.delete(drag.node);
    select(drag.node < 0 || unselects ? [] : [drag.node], event.shiftKey);
  }
  drag = null;
};

// Start

byId("sample").add(new Option("all samples", ALL));
data.samples.forEach((name, at) => byId("sample").add(new Option(name, at)));
data.markers.forEach((name, at) => byId("marker").add(new Option(name, at)));
for (const id of ["sample", "marker", "statistic"]) byId(id).onchange = draw;
byId("reset").click();
draw();
drawGroups();
