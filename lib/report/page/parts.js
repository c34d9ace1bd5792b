// Text only ever enters the page as text nodes.
function make(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element.setAttribute(key, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => make(document.createElement(tag), attributes, children);
const SVG = new DOMParser().parseFromString("<svg></svg>", "text/html").querySelector("svg").namespaceURI;
const svg = (tag, attributes, ...children) => make(document.createElementNS(SVG, tag), attributes, children);
const drawing = (width, height) => svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` });

const every = list => [...list.keys()];
const largest = values => values.reduce((a, b) => Math.max(a, b), 0);
const colour = (rank, light) => `hsl(${(rank * 137.508 + 205) % 360} 55% ${light}%)`;
const note = text => html("span", { class: "dim" }, text);
const section = (title, remark, ...content) => html("div", {}, html("h3", {}, title, " ", note(remark)), ...content);
const bar = (value, most, width) => value > 0 && html("span", { class: "bar", style: `width: ${Math.max(1, width * value / most)}px` });
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const msText = ms => ms < .1 ? `${(1000 * ms).toFixed(1)} µs` : `${ms >= 99.95 ? Math.round(ms) : ms.toPrecision(3)} ms`;
const bytesSent = ({ forward, backward }) => forward.bytes + backward.bytes;
function bytesText(bytes) {
  const power = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10), 0), 6);
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${"KMGTPE"[power - 1]}iB`;
}

const statusOf = test => test.xpassed && test.status === "passed" ? "xpassed" : test.status;
const badge = test => html("span", { class: `status ${statusOf(test)}` }, statusOf(test));

// Its content is made when it is first opened.
function unfolding(summary, content, isOpen) {
  const details = html("details", {}, summary);
  const fill = () => { if (details.children.length === 1) details.append(...content()); };
  details.addEventListener("toggle", fill);
  if (isOpen) { details.open = true; fill(); }
  return details;
}
