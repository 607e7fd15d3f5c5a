// This file has the view of what has changed since the report of --baseline.

/** @param {Change} change @returns {string} */
function formatChange({ before, now }) {
  return before === 0 ? "from 0" : signed(formatShare((now - before) / Math.abs(before)), now - before);
}

/**
 * Returns the columns that compare a time.
 * @param {number} longest The bars are to this scale.
 * @returns {Column[]}
 */
function timeChangeColumns(longest) {
  const difference = ({ time }) => time.now - time.before;
  const colourOf = ({ isReal, before, now }) =>
    !isReal ? COLOURS.idle : now < before ? COLOURS.overlap : COLOURS.waiting;
  const bars = (_, { time }) =>
    element(
      "div",
      { className: "before-and-now" },
      bar([{ share: time.before / longest, colour: COLOURS.idle, title: "Baseline" }]),
      bar([{ share: time.now / longest, colour: colourOf(time), title: "Now" }]),
    );
  const judged = (text, { time }) => element("span", { className: time.now < time.before ? "better" : "worse" }, text);
  return [
    { title: "", value: ({ time }) => Math.max(time.before, time.now), show: bars },
    { title: "Baseline", value: ({ time }) => time.before, show: (time, { isNew }) => !isNew && formatTime(time) },
    { title: "Now", value: ({ time }) => time.now, show: (time, { isGone }) => !isGone && formatTime(time) },
    {
      title: "Change",
      value: difference,
      show: (change, row) => (row.time.isReal ? judged(signed(formatTime(change), change), row) : "in the noise"),
    },
    {
      title: "Percent",
      value: (row) => (row.time.before > 0 ? difference(row) / row.time.before : Number.MAX_VALUE),
      show: (_, row) =>
        row.time.isReal && judged(row.isNew ? "new" : row.isGone ? "gone" : formatChange(row.time), row),
    },
    {
      title: "Noise",
      about: "The two runs' own variation could explain a difference of this much",
      value: ({ time }) => time.noise,
      show: formatTime,
    },
  ];
}

/** @param {WorkChange} work @returns {HTMLElement} */
function changedWorkName({ id, name, detail, detailBefore }) {
  const isCollective = /^[a-z]/.test(detail); // Otherwise it starts with a grid.
  const title = isCollective ? detail : name;
  const small = `${isCollective ? "" : shortShape(detail)}${detailBefore && `, was ${shortShape(detailBefore)}`}`;
  const text = id ? link({ view: "work", id }, title) : title;
  return element("span", { className: "work" }, text, " ", element("small", {}, small));
}

/** @param {Comparison} comparison */
function addChangedWork({ works, span }) {
  const changed = works.filter(({ time }) => time.isReal);
  const showsAll = chosen("noise") === "shown";
  const rows = showsAll ? works : changed;
  const calls = ({ before, now }) => [...new Set([before, now].map(formatCount))].join(" → ");
  const columns = [
    { title: "Work", value: ({ name }) => name, show: (_, work) => changedWorkName(work), isText: true },
    { title: "Calls", value: (work) => work.calls.now, show: (_, work) => calls(work.calls) },
    ...timeChangeColumns(d3.max(rows, ({ time }) => Math.max(time.before, time.now)) || 1),
  ];
  const heading = element("div", { className: "heading" }, element("h2", {}, `Changes by their time in ${span}`));
  const card = addCard("changes", null, heading, ...cutsOf("comparison"));
  const matching = () => {
    const matches = searchTest();
    return rows.filter(({ name, detail }) => matches(`${name} ${detail}`));
  };
  if (rows.length > 0) {
    const replaceRows = addTable(card, "changes", columns, matching(), { rowsOnPage: 15, mostRows: rows.length });
    heading.append(searchBox("Search the work", () => replaceRows(matching())));
  }
  const unchanged = works.length - changed.length;
  card.append(
    controlRow(
      hint(
        works.some(({ communicates }) => communicates) &&
          "A collective's time is without its waiting where that is known, and compute may hide it. ",
        `The time of ${unchanged} of the ${counted(works.length, "row")} is within the noise.`,
      ),
      unchanged > 0 &&
        button(showsAll ? "Hide those" : "Show those", () => choose({ noise: showsAll ? null : "shown" })),
    ),
  );
}

/** @param {WorkChange[]} results */
function addChangedMetrics(results) {
  const rows = results.flatMap((work) => work.metrics.map((metric) => ({ work, ...metric })));
  const remarks = results
    .filter(({ remark }) => remark)
    .map(({ name, detail, remark }) => hint(`${name} ${detail}: ${remark}`));
  if (rows.length + remarks.length === 0) return;
  const value = (title, field) => {
    return { title, value: ({ median }) => median[field], show: (number, { unit }) => formatValue(number, unit) };
  };
  const columns = [
    { title: "Work", value: ({ work }) => work.name, show: (_, { work }) => changedWorkName(work), isText: true },
    { title: "Metric", value: ({ label }) => label, isText: true },
    value("Baseline", "before"),
    value("Now", "now"),
    {
      title: "Change",
      value: ({ median }) => (median.before ? median.now / median.before : Number.MAX_VALUE),
      show: (_, { median }) => formatChange(median),
    },
  ];
  const card = addCard("changed-metrics", "Metrics that changed, as medians over each kernel's results", ...remarks);
  if (rows.length > 0) addTable(card, "metrics", columns, rows);
}

function showComparison() {
  const { verdict, remarks, commands, parts, works, results } = report.comparison;
  const card = addCard(
    "verdict",
    capitalised(verdict[0].replace(/^Verdict: /, "")),
    verdict.length > 1 && element("p", {}, verdict.slice(1).join(" ")),
    remarks.length > 0 && hint(remarks.join(" ")),
    ...commands.map((text, index) => hint(index === 0 ? "Baseline: " : "Now: ", element("code", {}, text))),
  );
  if (parts.length > 0) {
    const indented = (name, { depth }) => element("span", { style: `padding-left: ${18 * depth}px` }, name);
    const columns = [
      { title: "On the average rank", value: ({ name }) => name, show: indented, isText: true },
      ...timeChangeColumns(d3.max(parts, ({ time }) => Math.max(time.before, time.now)) || 1),
    ];
    addTable(card, "parts", columns, parts);
  }
  if (works.length > 0) addChangedWork(report.comparison);
  addChangedMetrics(results);
}
