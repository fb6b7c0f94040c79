// The timeline and the memory, which share an axis that can be zoomed, and the roofline.
{
  const left = 62, right = 24;
  const peak = kernels.reduce((most, kernel) => Math.max(most, kernel.live ?? 0), 0);
  let view = [0, extent];

  const widthOf = (chart) => chart.clientWidth - left - right;
  const xOf = (chart, at) =>
    left + widthOf(chart) * Math.min(Math.max((at - view[0]) / (view[1] - view[0] || 1), 0), 1);
  const inView = () => kernels.filter(({ start, end }) => end > view[0] && start < view[1]);

  function ticksOf(low, high, wanted, least = 0) {
    if (!(high > low)) return [];
    const rough = (high - low) / wanted, decade = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(decade * [1, 2, 5, 10].find((each) => each * decade >= rough), least);
    const ticks = [];
    for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push(n * step);
    return ticks;
  }

  function drawAxis(chart, bottom) {
    const ticks = ticksOf(...view, widthOf(chart) / 90, timing ? 0 : 1);
    const [unit, scale] = view[1] < 1e-3 ? ["µs", 1e6] : view[1] < 1 ? ["ms", 1e3] : ["s", 1];
    for (const tick of ticks) {
      const x = xOf(chart, tick);
      const label = timing ? `${+(tick * scale).toPrecision(8)} ${unit}` : tick;
      svg(chart, "line", { class: "grid", x1: x, x2: x, y1: 0, y2: bottom + 4 });
      svg(chart, "text", { x, y: bottom + 15, "text-anchor": "middle" }, label);
    }
  }

  function drawTimeline(chart) {
    drawAxis(chart, 42);
    const bars = svg(chart, "g");
    for (const kernel of inView()) {
      const x = xOf(chart, kernel.start), width = xOf(chart, kernel.end) - x;
      const bar = svg(bars, "rect", { class: `bar ${kernel.kind}`, x, width, y: 4, height: 36 });
      svg(bar, "title", {}, caption(kernel));
    }
  }

  function drawMemory(chart) {
    const bottom = 132, yOf = (bytes) => bottom - ((bottom - 8) * bytes) / (peak || 1);
    const unit = 1024 ** Math.floor(Math.log2(peak || 1) / 10);
    drawAxis(chart, bottom);
    for (const tick of ticksOf(0, peak / unit, 4)) {
      const y = yOf(tick * unit);
      svg(chart, "line", { class: "grid", x1: left, x2: left + widthOf(chart), y1: y, y2: y });
      svg(chart, "text", { x: left - 5, y: y + 4, "text-anchor": "end" }, asBytes(tick * unit));
    }
    const steps = inView().map((kernel) => `V${yOf(kernel.live ?? 0)}H${xOf(chart, kernel.end)}`);
    svg(chart, "path", { class: "area", d: `M${left} ${bottom}${steps.join("")}V${bottom}Z` });
  }

  // Decades that cover the numbers, as a function from a number to [0, 1].
  function logarithmic(numbers) {
    const logs = numbers.map(Math.log10);
    const low = Math.floor(logs.reduce((a, b) => Math.min(a, b)) - 0.05);
    const high = Math.ceil(logs.reduce((a, b) => Math.max(a, b)) + 0.05);
    const decades = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
    return { decades, place: (number) => (Math.log10(number) - low) / (high - low) };
  }

  const intensity = (kernel) => kernel.flops / kernel.bytes;
  const rate = (kernel) => (timing ? kernel.flops / kernel.seconds : kernel.flops);
  const plotted = kernels.filter((kernel) => kernel.flops && kernel.bytes && kernel.weight);
  const dots = new Map();

  function drawRoofline(chart) {
    if (plotted.length === 0) return;
    const bottom = 206, ridge = roof ? [roof.flops / roof.bytes] : [];
    const across = logarithmic([...plotted.map(intensity), ...ridge]);
    const up = logarithmic([...plotted.map(rate), ...(roof ? [roof.flops] : [])]);
    const x = (number) => left + widthOf(chart) * across.place(number);
    const y = (number) => bottom - (bottom - 20) * up.place(number);
    for (const tick of across.decades) {
      svg(chart, "line", { class: "grid", x1: x(tick), x2: x(tick), y1: 20, y2: bottom });
      svg(chart, "text", { x: x(tick), y: bottom + 14, "text-anchor": "middle" }, asCount(tick));
    }
    const [x1, x2] = [left, left + widthOf(chart)];
    for (const tick of up.decades) {
      svg(chart, "line", { class: "grid", x1, x2, y1: y(tick), y2: y(tick) });
      svg(chart, "text", { x: left - 5, y: y(tick) + 4, "text-anchor": "end" }, asCount(tick));
    }
    svg(chart, "text", { x: x2, y: bottom + 29, "text-anchor": "end" }, "FLOP per byte");
    svg(chart, "text", { x: left, y: 12 }, timing ? "FLOP/s" : "FLOP");
    if (roof) {
      const from = Math.max(across.decades[0], up.decades[0] / roof.bytes);
      const d = `M${x(from)} ${y(from * roof.bytes)}L${x(ridge[0])} ${y(roof.flops)}H${x2}`;
      svg(chart, "path", { class: "roof", d });
    }
    const heaviest = plotted.reduce((most, kernel) => Math.max(most, kernel.weight), 0);
    for (const kernel of [...plotted].sort((a, b) => b.weight - a.weight)) {
      const r = 2 + 5 * Math.sqrt(kernel.weight / heaviest);
      const circle = { cx: x(intensity(kernel)), cy: y(rate(kernel)), r };
      const dot = svg(chart, "circle", { class: `dot ${kernel.kind}`, ...circle });
      svg(dot, "title", {}, caption(kernel));
      dot.onclick = () => select(kernel);
      dots.set(kernel, circle);
    }
  }

  function mark() {
    for (const marker of document.querySelectorAll(".marker")) marker.remove();
    if (!selected) return;
    if (dots.has(selected))
      svg(byId("roofline"), "circle", { class: "marker", ...dots.get(selected) });
    if (selected.end < view[0] || selected.start > view[1]) return;
    for (const chart of [byId("timeline"), byId("memory")]) {
      const x = xOf(chart, selected.start), width = Math.max(xOf(chart, selected.end) - x, 1);
      svg(chart, "rect", { class: "marker", x, width, y: 2, height: chart.clientHeight - 22 });
    }
  }

  function draw() {
    const charts = { timeline: drawTimeline, memory: drawMemory, roofline: drawRoofline };
    for (const [id, drawChart] of Object.entries(charts)) {
      byId(id).replaceChildren();
      drawChart(byId(id));
    }
    mark();
  }

  for (const chart of [byId("timeline"), byId("memory")]) {
    const pointer = (event) => event.clientX - chart.getBoundingClientRect().left;
    const timeAt = (x) =>
      view[0] + (view[1] - view[0]) * Math.min(Math.max((x - left) / widthOf(chart), 0), 1);
    chart.onpointerdown = (down) => {
      const brush = svg(chart, "rect", { class: "brush", height: "100%" });
      const span = (event) => [pointer(down), pointer(event)].sort((a, b) => a - b);
      chart.setPointerCapture(down.pointerId);
      chart.onpointermove = (event) => {
        const [from, to] = span(event);
        brush.setAttribute("x", from);
        brush.setAttribute("width", to - from);
      };
      chart.onpointerup = (event) => {
        chart.onpointermove = chart.onpointerup = null;
        brush.remove();
        const [from, to] = span(event), times = [from, to].map(timeAt);
        if (to - from > 4 && times[1] > times[0]) {
          view = times;
          draw();
        } else if (kernels.length > 0) {
          select(kernels.find((kernel) => kernel.end > times[0]) ?? kernels.at(-1));
        }
      };
    };
    chart.ondblclick = () => {
      view = [0, extent];
      draw();
    };
  }

  byId("timeline-note").textContent =
    `${timing ? "each kernel's time, end to end" : "launches in order, not timed"}.` +
    " Drag to zoom; double-click to see all";
  byId("memory-note").textContent = `temporaries in use, at most ${asBytes(peak)}`;
  byId("roofline-note").textContent = roof
    ? `${asCount(roof.flops, "FLOP/s")} and ${asCount(roof.bytes, "B/s")}; cached data can beat that`
    : timing ? "the roof was not measured" : "frit bench adds the rates and the roof";
  watchers.push(mark);
  addEventListener("resize", draw);
  draw();
}
