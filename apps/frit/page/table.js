// The list of kernels, which can be filtered, sorted and walked with the arrow keys.
{
  // A title, a width in letters, the value to sort by, and its text.
  const columns = [
    ["#", 6, (kernel) => kernel.index, String],
    ["kernel", 0, (kernel) => kernel.name, String],
    ["nodes", 0, (kernel) => kernel.nodes.join(", "), String],
    timing && ["time", 9, (kernel) => kernel.seconds, asTime],
    roof && ["roof", 7, roofShare, asPercent],
    ["FLOP", 8, (kernel) => kernel.flops, asCount],
    !timing && ["bytes", 10, (kernel) => kernel.bytes, asBytes],
  ].filter(Boolean);

  const rows = kernels.map((kernel) => {
    const row = html(byId("rows"), "tr", { class: kernel.kind });
    for (const [, width, valueOf, textOf] of columns) {
      const text = textOf(valueOf(kernel));
      html(row, "td", width ? { class: "number" } : { title: text }, text);
    }
    row.onclick = () => select(kernel);
    return row;
  });

  const order = [...kernels];
  let shown = order;

  function show() {
    const wanted = byId("filter").value.toLowerCase();
    shown = order.filter(({ name, nodes }) =>
      [name, ...nodes].some((text) => text.toLowerCase().includes(wanted)));
    byId("rows").replaceChildren();
    for (const kernel of shown) byId("rows").append(rows[kernel.index]);
    const seconds = shown.reduce((sum, kernel) => sum + kernel.seconds, 0);
    const time = timing ? `, ${asTime(seconds)}` : "";
    byId("matches").textContent = wanted ? `${shown.length} of ${kernels.length}${time}` : "";
    byId("table-frame").scrollTop = 0;
  }

  for (const [title, width, valueOf] of columns) {
    const head = html(byId("columns"), "th", width ? { class: "number" } : {}, title);
    if (width) head.style.width = `${width}ch`;
    head.onclick = () => {
      const now = head.getAttribute("aria-sort");
      const descends = now ? now === "ascending" : width > 0 && title !== "#";
      for (const other of byId("columns").children) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", descends ? "descending" : "ascending");
      const values = kernels.map(valueOf), sign = descends ? -1 : 1;
      const compare = (a, b) => (values[a] > values[b]) - (values[a] < values[b]);
      order.sort((a, b) => sign * compare(a.index, b.index) || a.index - b.index);
      show();
    };
  }

  byId("filter").oninput = show;
  byId("table-frame").onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const next = shown[shown.indexOf(selected) + step];
    if (next) select(next);
  };
  watchers.push((kernel, before) => {
    const row = rows[kernel.index];
    rows[before?.index]?.classList.remove("chosen");
    row.classList.add("chosen");
    if (row.isConnected) reveal(byId("table-frame"), row, byId("columns").offsetHeight);
  });
}
