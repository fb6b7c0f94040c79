// The data, the selection and the header. Text from the model enters the page only as text nodes.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const { kernels, timing, roof } = report;
const kinds = ["contraction", "attention", "map", "other"];

let extent = 0; // of the timeline: seconds or, with no timing, launches
for (const [index, kernel] of kernels.entries()) {
  kernel.index = index;
  kernel.kind = kinds.find((kind) => kernel.name.startsWith(kind)) ?? "other";
  kernel.weight = timing ? kernel.seconds : kernel.flops;
  kernel.start = extent;
  kernel.end = extent += timing ? kernel.seconds : 1;
  kernel.readers = [];
}
for (const kernel of kernels) {
  kernel.producers = kernel.producers.map((index) => kernels[index]).filter(Boolean);
  for (const producer of kernel.producers) producer.readers.push(kernel);
}

function append(parent, element, attributes, text) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}
const html = (parent, tag, attributes = {}, text) =>
  append(parent, document.createElement(tag), attributes, text);
const svg = (parent, tag, attributes = {}, text) =>
  append(parent, document.createElementNS(byId("graph").namespaceURI, tag), attributes, text);

function withUnit(number, units, base) {
  let step = 0;
  for (; number >= base && step < units.length - 1; step++) number /= base;
  return `${+number.toPrecision(number >= 1000 ? 4 : 3)} ${units[step]}`.trim();
}
const asTime = (seconds) => (seconds ? withUnit(seconds * 1e9, ["ns", "µs", "ms", "s"], 1e3) : "0");
const asBytes = (bytes) => withUnit(bytes, ["B", "KiB", "MiB", "GiB", "TiB"], 1024);
const asCount = (count, unit = "") =>
  withUnit(count, ["", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit), 1e3);
const asPercent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const total = (property) => kernels.reduce((sum, kernel) => sum + kernel[property], 0);
const caption = (kernel) =>
  `${kernel.index}: ${kernel.name}${timing ? `, ${asTime(kernel.seconds)}` : ""}`;

// The time that the roofline allows a kernel, over the time that it took.
const roofShare = (kernel) =>
  kernel.seconds && Math.max(kernel.flops / roof.flops, kernel.bytes / roof.bytes) / kernel.seconds;

let selected = null;
const watchers = [];

function select(kernel) {
  const before = selected;
  selected = kernel;
  for (const watcher of watchers) watcher(kernel, before);
}

// Scrolls a frame, and not the page, to an element of it that is out of sight.
function reveal(frame, element, margin = 0) {
  const [outer, inner] = [frame, element].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top + margin || inner.bottom > outer.top + frame.clientHeight)
    frame.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
  if (inner.left < outer.left || inner.right > outer.left + frame.clientWidth + 1)
    frame.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
}

document.title = `${report.title} - frit`;
byId("title").textContent = report.title;
byId("summary").textContent = [
  `${kernels.length.toLocaleString("en")} kernels for ${timing?.device ?? report.target}`,
  asCount(total("flops"), "FLOP"),
  `${asBytes(total("bytes"))} read and written`,
  ...(timing ? [`median ${asTime(timing.median)}`, `p99 ${asTime(timing.p99)}`] : []),
].join(" · ");
byId("ports").textContent = byId("ports").title =
  `${report.inputs.join(", ")} → ${report.outputs.join(", ")}`;
for (const kind of kinds) {
  if (kernels.some((kernel) => kernel.kind === kind))
    html(byId("legend"), "span", { class: kind }, kind);
}
