// This file shows one piece of work across its ranks: any one metric as a chart, and the sections as tables.

/**
 * Returns a rank's value with its unit, and with its mark or its error.
 * @param {RankColumn} column
 * @param {number} index
 */
function valueOnRank({ name, unit, values, marks, errors }, index) {
  const value = atRank(values, index);
  if (!errors) return `${marks ? atRank(marks, index) : ""} ${formatValue(value, unit)}`.trim();
  const error = atRank(errors, index);
  return value === null ? `n/a: ${error}` : formatEstimate(Number(value), Number(error), name);
}

/**
 * Returns the least, the median and the most of the ranks' own values.
 * @param {RankColumn} column
 * @returns {(?number)[]}
 */
function rangeOf({ values, marks }) {
  const count = Math.max(values.length, marks?.length ?? 0);
  const isOwn = (index) => !marks || !atRank(marks, index).includes("(rank");
  const known = numbersAmong(d3.range(count).map((index) => (isOwn(index) ? atRank(values, index) : null)));
  return [d3.min(known), d3.median(known), d3.max(known)].map((value) => value ?? null);
}

/** @param {RankColumn} column @param {string[]} ranks @param {number} most @returns {Child[]} */
function outlierLinks({ name, outliers }, ranks, most) {
  const links = outliers.slice(0, most).map((index) => {
    const show = button(ranks[index], () => choose({ rank: ranks[index], metric: name }), `Show rank ${ranks[index]}`);
    return Object.assign(show, { className: "outlier" });
  });
  return [...links, outliers.length > most && ` and ${outliers.length - most} more`];
}

/** @param {string[]} ranks @param {RankColumn[]} columns @param {number} shown */
function addAcrossRanks(ranks, columns, shown) {
  const numeric = columns.filter(({ values }) => numbersAmong(values).length > 0);
  const isAmbiguous = (label) => numeric.filter((each) => each.label === label).length > 1;
  if (ranks.length < 2 || numeric.length === 0) return;
  const column = numeric.find(({ name }) => name === chosen("metric")) ?? numeric[0];
  const titleOfColumn = ({ name, label, outliers }) =>
    (isAmbiguous(label) && name.includes("__") ? name : titleOfMetric(label)) +
    (outliers.length > 0 ? ` (${counted(outliers.length, "outlier")})` : "");
  const options = numeric.map((each) => /** @type {[string, string]} */ ([each.name, titleOfColumn(each)]));
  const [least, median, most] = rangeOf(column).map((value) => formatValue(value, column.unit));
  const heading = element("h2", {}, `Across ${ranks.length} ranks`);
  const card = addCard(
    "across",
    null,
    element("div", { className: "heading" }, heading, chooser("Metric", "metric", options, column.name)),
    element(
      "p",
      {},
      `Rank ${ranks[shown]} has ${valueOnRank(column, shown)}. `,
      `The median${column.errors ? " estimate" : ""} is ${median}, and the range ${least} to ${most}. `,
      ...(column.outliers.length > 0 ? ["Outliers: ", ...outlierLinks(column, ranks, 12)] : []),
    ),
  );
  addRankChart(card, ranks, column, shown, (index) => choose({ rank: ranks[index] }));
}

/**
 * Returns a table of metrics on one rank, beside their range over all ranks.
 * @param {[string, RankColumn][]} rows
 * @param {string[]} ranks
 * @param {number} shown
 */
function metricTable(rows, ranks, shown) {
  const isCompared = ranks.length > 1;
  const number = (tag, text) => element(tag, { className: "number" }, text);
  const lines = rows.map(([label, column]) => {
    const value = atRank(column.values, shown);
    const range = rangeOf(column);
    const { unit, format } = scaleFor(column.unit, numbersAmong([value, range[1], range[2]]).find(Boolean) ?? 0);
    const own = column.errors
      ? valueOnRank(column, shown)
      : `${column.marks ? atRank(column.marks, shown) : ""} ${format(value)}`;
    const chart = () => {
      choose({ metric: column.name });
      document.getElementById("across").scrollIntoView({ block: "center" });
    };
    const hasRange = isCompared && range[0] !== null;
    const name = hasRange ? element("button", { className: "plain", onclick: chart }, label) : label;
    return element(
      "tr",
      { className: column.outliers.includes(shown) ? "stands-out" : "" },
      element("td", { title: column.name }, name),
      element("td", { className: "hint" }, unit),
      number("td", own.trim()),
      ...(isCompared ? range.map((each) => number("td", hasRange ? format(each) : "")) : []),
      isCompared && element("td", {}, ...outlierLinks(column, ranks, 4)),
    );
  });
  const headings = [
    element("th", {}, "Metric"),
    element("th", {}, "Unit"),
    number("th", isCompared ? `Rank ${ranks[shown]}` : "Value"),
    ...(isCompared
      ? [...["Least", "Median", "Most"].map((text) => number("th", text)), element("th", {}, "Outliers")]
      : []),
  ];
  const head = element("thead", {}, element("tr", {}, ...headings));
  return element(
    "table",
    { className: isCompared ? "metrics" : "metrics narrow" },
    head,
    element("tbody", {}, ...lines),
  );
}

/** @param {[string, [string, RankColumn][]][]} sections @param {string[]} ranks @param {number} shown */
function addSections(sections, ranks, shown) {
  const tables = element("div", {});
  const fill = () => {
    const matches = searchTest();
    const folded = sections.flatMap(([title, all], index) => {
      const rows = all.filter(([label, { name }]) => matches(`${label} ${name}`));
      if (rows.length === 0) return [];
      const table = metricTable(rows, ranks, shown);
      return chosen("q") ? element("div", {}, element("h3", {}, title), table) : foldable(title, index < 2, table);
    });
    tables.replaceChildren(...folded);
  };
  const heading = element("div", { className: "heading" }, element("h2", {}, "Metrics"));
  if (sections.length > 1) heading.append(searchBox("Search the metrics", fill));
  addCard("sections", null, heading, tables);
  fill();
}
