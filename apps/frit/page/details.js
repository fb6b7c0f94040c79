// The figures and the code of the selected kernel.
{
  const codeOf = (kernel) => JSON.parse(byId(`code-${kernel.code}`).textContent);
  const views = {
    IR: (kernel) => kernel.ir,
    Source: (kernel) => codeOf(kernel).source || "The source does not name this kernel.",
    Assembly: (kernel) =>
      codeOf(kernel).assembly ||
      `There is no assembly: ${report.assemblyRefusal || "the listing does not name this kernel"}.`,
  };
  let current = "IR";

  function showCode() {
    for (const tab of byId("tabs").children)
      tab.setAttribute("aria-pressed", tab.textContent === current);
    byId("code").classList.toggle("wrapped", current === "IR");
    byId("code").textContent =
      selected.ir === undefined
        ? "The plan's graph now compiles to other kernels, so this one's code cannot be shown."
        : views[current](selected);
    byId("code").scrollTo(0, 0);
  }

  function fact(name, text) {
    html(byId("facts"), "dt", {}, name);
    return html(byId("facts"), "dd", {}, text);
  }

  function links(name, others) {
    if (others.length === 0) return;
    const list = fact(name);
    for (const other of others)
      html(list, "button", { title: other.name }, other.index).onclick = () => select(other);
  }

  for (const name of kernels.length > 0 ? Object.keys(views) : []) {
    html(byId("tabs"), "button", {}, name).onclick = () => {
      current = name;
      showCode();
    };
  }

  watchers.push((kernel) => {
    const { seconds, flops, bytes, live } = kernel;
    const speed = (amount, unit) => (seconds ? `, at ${asCount(amount / seconds, unit)}` : "");
    byId("kernel-name").textContent = `${kernel.index}: ${kernel.name}`;
    byId("facts").replaceChildren();
    fact("nodes", kernel.nodes.join(", ") || "none");
    if (seconds) {
      const share = roof ? `; ${asPercent(roofShare(kernel))} of the roofline` : "";
      fact("time", `${asTime(seconds)}, ${asPercent(seconds / extent)} of all${share}`);
    }
    fact("work", asCount(flops, "FLOP") + speed(flops, "FLOP/s"));
    fact("traffic", asBytes(bytes) + speed(bytes, "B/s"));
    if (live !== undefined) fact("temporaries", asBytes(live));
    links("reads", kernel.producers);
    links("read by", kernel.readers);
    showCode();
  });
}
