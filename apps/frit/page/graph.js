// The kernels in layers, each below those whose results it reads.
{
  const [width, height, pitchX, pitchY, margin, letters] = [176, 32, 188, 52, 30, 27];

  const depths = kernels.map(() => 0);
  for (const { index, producers } of kernels)
    depths[index] = producers.reduce((most, each) => Math.max(most, depths[each.index] + 1), 0);
  // A kernel that waits for no other stands just above its first reader.
  for (const { index, producers, readers } of kernels) {
    if (producers.length === 0 && readers.length > 0)
      depths[index] = readers.reduce((top, each) => Math.min(top, depths[each.index] - 1), Infinity);
  }
  const layers = [];
  for (const kernel of kernels) (layers[depths[kernel.index]] ??= []).push(kernel);

  // A wide layer takes several rows. Within it, kernels are ordered as their producers are.
  const mostInRow = 4, places = new Map();
  let rows = 0, columns = 1;
  for (const layer of layers.filter(Boolean)) {
    const pull = ({ producers }) =>
      producers.reduce((sum, each) => sum + (places.get(each)?.x ?? 0), 0) / (producers.length || 1);
    layer.sort((a, b) => pull(a) - pull(b));
    for (let first = 0; first < layer.length; first += mostInRow, rows++) {
      const row = layer.slice(first, first + mostInRow);
      columns = Math.max(columns, row.length);
      for (const [column, kernel] of row.entries())
        places.set(kernel, { x: (column - (row.length - 1) / 2) * pitchX, y: 10 + rows * pitchY });
    }
  }

  const graph = byId("graph"), whole = columns * pitchX + 2 * margin, tall = rows * pitchY + 10;
  graph.setAttribute("width", whole);
  graph.setAttribute("height", tall);
  graph.setAttribute("viewBox", `${-whole / 2} 0 ${whole} ${tall}`);

  // An edge that skips rows goes round them at the side.
  function route(from, to) {
    const [top, bottom] = [from.y + height, to.y];
    if (to.y - from.y === pitchY)
      return `M${from.x} ${top}C${from.x} ${bottom} ${to.x} ${top} ${to.x} ${bottom}`;
    const side = from.x + to.x < 0 ? -1 : 1, skipped = (to.y - from.y) / pitchY;
    const lane = Math.max(side * from.x, side * to.x) + width / 2 + Math.min(3 + 2 * skipped, margin);
    const x = side * lane;
    return `M${from.x} ${top}Q${x} ${top} ${x} ${top + 16}V${bottom - 16}Q${x} ${bottom} ${to.x} ${bottom}`;
  }

  const parts = kernels.map(() => []); // by kernel: its edges, and last its box
  for (const kernel of kernels) {
    for (const producer of kernel.producers) {
      const d = route(places.get(producer), places.get(kernel));
      const edge = svg(graph, "path", { class: "edge", d });
      parts[kernel.index].push(edge);
      parts[producer.index].push(edge);
    }
  }
  for (const kernel of kernels) {
    const { x, y } = places.get(kernel), { name, nodes } = kernel;
    const transform = `translate(${x - width / 2} ${y})`;
    const box = svg(graph, "g", { class: `box ${kernel.kind}`, transform });
    // The end of a node's name tells more than its start.
    const more = nodes.length > 1 ? ` +${nodes.length - 1}` : "", room = letters - more.length;
    const node = nodes[0]?.length > room ? `…${nodes[0].slice(1 - room)}` : (nodes[0] ?? "");
    const label = name.length > letters ? `${name.slice(0, letters - 1)}…` : name;
    svg(box, "title", {}, [caption(kernel), ...nodes].join("\n"));
    svg(box, "rect", { width, height, rx: 4 });
    svg(box, "text", { class: "name", x: 6, y: 13 }, label);
    svg(box, "text", { x: 6, y: 26 }, node + more);
    box.onclick = () => select(kernel);
    parts[kernel.index].push(box);
  }

  watchers.push((kernel, before) => {
    for (const part of parts[before?.index] ?? []) part.classList.remove("chosen");
    for (const part of parts[kernel.index]) part.classList.add("chosen");
    reveal(byId("graph-frame"), parts[kernel.index].at(-1));
  });
}
