// This file has the view of one piece of work: on one rank, and across all that do it.

/** @param {Command} command @returns {HTMLElement} */
function commandBox({ text, note, launchers }) {
  if (!text) return hint(note);
  const launcher = launchers.find((each) => each.split(" ")[0] === chosen("launcher")) ?? launchers[0];
  const line = launcher ? `${launcher} ${text}` : text;
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(line);
      copy.textContent = "Copied";
    } catch {
      // A browser gives no clipboard to a page that comes over plain HTTP.
      window.prompt("Copy this command:", line);
    }
  });
  const options = launchers.map((each) => /** @type {[string, string]} */ ([each.split(" ")[0], each.split(" ")[0]]));
  return element(
    "div",
    { id: "again" },
    controlRow(
      hint("To profile this launch with all counters, run the job again:"),
      launcher && chooser("Your launcher", "launcher", options, launcher.split(" ")[0]),
    ),
    element("div", { className: "command" }, element("code", {}, line), copy),
    note && hint(note),
  );
}

/**
 * @param {Work} work
 * @param {RankColumn[]} columns
 * @param {number} shown
 * @param {string} rank
 * @param {RankDetails["tensor"]} tensor
 */
function workTiles(work, columns, shown, rank, tensor) {
  const ownBandwidth = columns.find(({ name }) => name === "bandwidth");
  const bandwidth = ownBandwidth
    ? /** @type {?number} */ (atRank(ownBandwidth.values, shown))
    : work.collective?.bandwidth;
  const onRank = `on rank ${rank}${report.top && work.id.startsWith("m") ? ", under the counters" : ""}`;
  /** @returns {[string, string, string]|false} */
  const tile = (title, name, remark = onRank) => {
    const column = columns.find((each) => each.name === name);
    if (!column) return false;
    const [value, reason] = valueOnRank(column, shown).split(": ");
    return [title, value, reason ?? remark];
  };
  const isTraced = work.id.startsWith("t") || report.top;
  const ofWhat = !isTraced ? "of the measured time" : report.steps?.step ? "of a step" : "of the traced time";
  return tiles([
    work.share !== null && ["Share", formatShare(work.share), ofWhat],
    tile(work.timeSliced ? "Duration (time-sliced)" : "Duration", "duration"),
    tile("Waiting", "waiting"),
    tile("Size", "bytes"),
    Boolean(work.collective) && [
      "Bus bandwidth",
      formatBusBandwidth(work.collective, bandwidth),
      work.collective.mayHoldWaiting ? "not all ranks were timed" : "without the waiting",
    ],
    tile("SM", "sm__throughput.avg.pct_of_peak_sustained_elapsed", "of its peak"),
    tile("Memory", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed", "of its peak"),
    Boolean(tensor) && [
      `${tensor[0]} tensor`,
      threeDigits(tensor[1], "FLOP/s"),
      `${formatPercent(100 * tensor[2])} of its peak`,
    ],
    ...(report.sampled ?? []).map((metric) => tile(titleOfMetric(metric), metric, "estimated from samples")),
  ]);
}

/**
 * Returns links to the same kernel in the other half of the report.
 * @param {Work} work
 * @param {string} rank
 */
function relatedLinks(work, rank) {
  const isMeasured = work.id.startsWith("m");
  const isAlike = (other) => titleOf(other) === titleOf(work) && (work.collective || other.shape === work.shape);
  const other = (isMeasured ? report.traced : report.measured).find(isAlike);
  const q = work.collective?.bytes ? `${work.collective.operation} ${work.collective.bytes[1]}` : work.name;
  return [
    report.timeline && !report.timeline.gated && link({ view: "timeline", q, rank }, "Show on the timeline"),
    other && link({ view: "work", id: other.id, rank }, `${isMeasured ? "Times" : "Counters"} of this name and size`),
  ];
}

/** @param {Work["advice"][]} advice */
function addAdvice(advice) {
  const entry = ([type, heading, evidence, remedy]) =>
    element(
      "div",
      { className: `advice ${type}` },
      element("small", {}, heading),
      element("p", {}, evidence, " ", element("b", {}, remedy)),
    );
  const none = advice.length === 0 && hint("No rule has anything to say. --set full gives them more to go on.");
  addCard("advice", "Advice", ...advice.map(entry), none);
}

/** @param {RankDetails} own @param {RankColumn[]} columns */
function addKernelCharts({ roofline, stalls, timelines }, columns) {
  const add = (parent, title, about) => parent.appendChild(element("div", {}, element("h2", {}, title), hint(about)));
  if (roofline.length + stalls.length > 0) {
    const pair = addCard("charts", null).appendChild(element("div", { className: "pair" }));
    const roofs = "Under the slope, memory is the limit; under the flat part, arithmetic.";
    const waits = "long_scoreboard is waiting for memory; selected is running.";
    const left = roofline.length > 0 && add(pair, "Roofline", roofs);
    const right = stalls.length > 0 && add(pair, "What warps wait for", waits);
    if (left) addRoofline(left, roofline);
    if (right) addStallChart(right, stalls);
  }
  if (timelines?.length > 0) addCounterChart(addCard("over-time", "Within one launch"), timelines, columns);
}

/**
 * @param {HTMLElement} parent
 * @param {string} id
 * @param {CodeRow[]} rows
 * @param {number} samples
 * @param {[string, string]} titles
 */
function addCodeTable(parent, id, rows, samples, [place, what]) {
  const code = (text, { waits }) => element("div", {}, element("code", {}, text), waits && hint(`It ${waits}.`));
  const share = (count) => (count === null ? "n/a" : formatShare(count / (samples || 1)));
  const columns = [
    {
      title: place,
      value: (row) => row.place,
      show: (text) => element("code", { className: "place" }, text),
      isText: true,
    },
    { title: what, value: (row) => row.text, show: code, isText: true },
    { title: "Samples", value: (row) => row.samples, show: share },
    { title: "Stalls", value: (row) => row.stalls, isText: true },
    { title: "Executed", value: (row) => row.executed, show: formatCount },
  ];
  const most = d3.max(rows, (row) => row.samples) || 1;
  const decorate = (row, line) =>
    line.style.setProperty("background", `hsl(8 75% 60% / ${(0.35 * row.samples) / most})`);
  addTable(parent, id, columns, rows, { rowsOnPage: 50, decorate });
}

/** @param {Details} details @param {string[]} ranks @param {number} shown */
function addSource(details, ranks, shown) {
  const { source, hasSource } = details.ranks[shown];
  if (hasSource && !source) {
    const others = ranks.filter((_, index) => details.ranks[index]?.source);
    const buttons = others.map((rank) => button(`Rank ${rank}`, () => choose({ rank })));
    const text = "To stay small, the page has source counters and counter timelines only for these ranks:";
    addCard("source", "Source", controlRow(hint(text), ...buttons));
  }
  if (!source?.counted) return;
  const { lines, instructions, samples, stray, counted } = source;
  const card = addCard(
    "source",
    "Source",
    hint(
      "Where warps were found. One that waits for a load is found at the instruction that needs it. ",
      lines.length === 0 && "For lines, compile with -lineinfo. ",
      stray > 0 && `${formatShare(stray / samples)} of the samples are in functions called through a pointer, `,
      stray > 0 && "which CUPTI cannot place.",
    ),
  );
  if (lines.length > 0) addCodeTable(card, "lines", lines, samples, ["Line", "Source"]);
  const cut = counted > instructions.length && hint(`These are the busiest ${instructions.length} of ${counted}.`);
  const section = card.appendChild(foldable("Instructions", lines.length === 0, cut));
  addCodeTable(section, "sass", instructions, samples, ["Offset", "SASS"]);
}

function showWork() {
  const work = allWork.find(({ id }) => id === chosen("id"));
  if (!work) return showOverview();
  /** @type {[WorkRanks, ?Details]} */
  const [{ ranks, columns: times, commands, values }, details] = [part(work.id), part(`${work.id}-details`)];
  const wanted = chosen("rank");
  const shown = Math.max(ranks.indexOf(ranks.includes(wanted) ? wanted : work.shownRank), 0);
  const rank = ranks[shown];
  const own = details?.ranks[shown];
  const columns = [...times, ...(details?.columns ?? [])];
  const [fullName, shape] = own ? details.values[own.title] : [work.fullName, work.shape];
  const options = ranks.map((label) => /** @type {[string, string]} */ ([label, `${label} on ${hostOf(label)}`]));
  const command = values[atRank(commands, shown)];
  const alert = (text) => element("p", { className: "alert" }, text);
  const head = addCard(
    "work",
    null,
    element("h2", {}, titleOf(work)),
    element("small", {}, shape && `${shape.includes("x") ? "Grid and block" : "Grid"}: ${shape}`),
    ranks.length > 1 && chooser("Rank", "rank", options, rank),
  );
  head.classList.add("heading");
  addCard(
    "summary",
    null,
    wanted !== null && wanted !== rank && alert(`Rank ${wanted} has no such work. This is rank ${rank}.`),
    details && !own && alert(`Rank ${rank} came to the gate, but has no result.`),
    work.id.startsWith("m") &&
      !details &&
      (work.members > 0 ? cutsOf("details")[0] : alert("No rank has a result for it.")),
    workTiles(work, columns, shown, rank, own?.tensor),
    (fullName || work.name) !== titleOf(work) && element("code", { className: "name" }, fullName || work.name),
    own && element("div", { id: "remarks" }, ...own.remarks.map((index) => hint(details.values[index]))),
    controlRow(...relatedLinks(work, rank)),
    command && commandBox(command),
  );
  if (work.advice) addAdvice([work.advice]);
  const texts = details?.values;
  if (own)
    addAdvice(own.advice.map(([type, heading, why, remedy]) => [type, texts[heading], texts[why], texts[remedy]]));
  addAcrossRanks(ranks, columns, shown);
  if (own) addKernelCharts(own, columns);
  if (own) addSource(details, ranks, shown);
  /** @type {[string, [string, RankColumn][]][]} */
  const sections = [
    [
      work.estimates?.length > 0 ? "Times and estimates" : "Times",
      times.map((column) => [titleOfMetric(column.label), column]),
    ],
  ];
  for (const { title, rows } of details?.sections ?? [])
    sections.push([title, rows.map(([label, index]) => [label, details.columns[index]])]);
  if (columns.length > 0) addSections(sections, ranks, shown);
}
