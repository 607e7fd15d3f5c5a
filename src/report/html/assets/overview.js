// This file has the first view: the verdict, the step's breakdown, and the work by its share of the time.

function addVerdict() {
  const warnings = report.notices.filter(({ warns }) => warns);
  if (report.verdicts.length + report.remarks.length + warnings.length === 0) return;
  const more = warnings.length - 2;
  addCard(
    "verdict",
    null,
    ...report.verdicts.flatMap(([finding, ...evidence]) => [
      element("h2", {}, capitalised(finding)),
      element("p", {}, evidence.join(" ")),
    ]),
    report.remarks.length > 0 && hint(report.remarks.join(" ")),
    ...warnings.slice(0, 2).map(({ text }) => element("p", { className: "alert" }, text)),
    more > 0 && element("p", { className: "alert" }, link({ view: "run" }, `${counted(more, "more warning")}`)),
  );
}

function addBreakdown() {
  const { step, ranks: all, lead } = report.steps;
  // Medians over steps cannot stand beside sums over a trace. A remark names the ranks that have no step.
  const ranks = all.filter(({ steps }) => steps > 0 === Boolean(step));
  const longest = d3.max(ranks, ({ duration }) => duration);
  const shown = step && (ranks.some(({ label }) => label === chosen("rank")) ? chosen("rank") : all[lead].label);
  const steps = step ? stepsOf(all.findIndex(({ label }) => label === shown)) : [];
  const parts = STEP_PARTS.filter(({ of }) => [...ranks, ...steps].some((times) => of(times) > 0));
  const communicates = ranks.some(({ communication }) => communication > 0);
  const partsOf = (rank) => {
    const whole = Math.max(
      longest,
      d3.sum(parts, ({ of }) => of(rank)),
    );
    return parts.map(({ title, colour, of }) => {
      return { share: of(rank) / whole, colour, title: `${title}: ${formatTime(of(rank))}` };
    });
  };
  const time = (title, field, about) => ({ title, about, value: (rank) => rank[field], show: formatTime });
  const showRank = (label, { accused }) =>
    element("span", { className: accused ? "accused" : "", title: hostOf(label) }, `Rank ${label}`);
  const columns = [
    { title: "Rank", value: ({ label }) => label, show: showRank, isText: true },
    { title: "", value: ({ compute, idle }) => compute + idle, show: (_, rank) => bar(partsOf(rank)) },
    time(step ? "Step" : "Traced", "duration"),
    time("Compute", "compute", "A kernel, copy or fill ran that is no communication"),
    communicates && time("Exposed", "exposed", "Only communication ran"),
    communicates && time("(Waiting)", "waiting", "This part of Exposed was spent waiting for a peer to arrive"),
    time("Idle", "idle", "Nothing of this process ran on the GPU"),
    ranks.some(({ host }) => host !== null) &&
      time("(Host)", "host", "In this part of Idle, the host had not launched what ran next"),
    communicates && {
      title: "Hidden",
      about: "Compute ran beside this share of the communication",
      value: ({ communication, exposed }) =>
        communication > 0 ? 100 * Math.max(1 - exposed / communication, 0) : null,
      show: formatPercent,
    },
  ];
  const rowsOnPage = 8;
  const rows = [...ranks];
  const isPaged = rows.length > rowsOnPage;
  if (isPaged) rows.sort((a, b) => Number(b.accused) - Number(a.accused) || b.compute + b.idle - a.compute - a.idle);
  const title = step ? `A step takes ${formatTime(step)}` : "Where the time went, over the whole trace";
  const card = addCard(
    "breakdown",
    null,
    element("div", { className: "heading" }, element("h2", {}, title), legend(parts)),
  );
  addTable(card, "ranks", columns, rows, { rowsOnPage });
  if (!step) return;

  const options = ranks.map(({ label }) => /** @type {[string, string]} */ ([label, label]));
  card.append(
    controlRow(
      hint(
        `These are medians over ${counted(all[lead].steps, "steady step")}, so they need not add up. `,
        communicates && "Hidden is the share of the communication that had compute beside it. ",
        isPaged && "The ranks with most compute and idle time come first. ",
        "Click a step below to see it on the timeline.",
      ),
      ranks.length > 1 && chooser("Steps of rank", "rank", options, shown),
    ),
    ...cutsOf("steps"),
  );
  addStepChart(card, steps, (each) => visit(timelineAt(each, shown)));
}

/** @param {Work} work @returns {HTMLElement} */
function workLink(work) {
  const detail = work.collective ? "" : shortShape(work.shape);
  const name = link({ view: "work", id: work.id }, titleOf(work));
  return element(
    "span",
    { className: "work", title: abridge(work.fullName || work.name, 600) },
    name,
    " ",
    element("small", {}, detail),
  );
}

/** @param {Work[]} works @param {string} about @returns {Column} */
function shareColumn(works, about) {
  const most = d3.max(works, ({ share }) => share) || 1;
  const colourOf = ({ kind }) =>
    ({ communication: COLOURS.communication, kernel: COLOURS.compute })[kind] ?? COLOURS.copy;
  const show = (share, work) =>
    element("span", { className: "share" }, bar([{ share: share / most, colour: colourOf(work) }]), formatShare(share));
  return { title: "Share", about, value: ({ share }) => share, show };
}

/**
 * Returns the columns that some of the work has a value for.
 * @param {Work[]} works
 * @returns {(Column|false)[]}
 */
function workColumnsOf(works) {
  /** @type {(title: string, about: string, value: (work: Work) => any, show: Column["show"]) => Column|false} */
  const ifAny = (title, about, value, show) =>
    works.some((work) => (value(work) ?? null) !== null) && {
      title,
      about,
      value,
      show: (each, work) => (each === undefined ? "" : show(each, work)),
    };
  const estimate = (metric, index) => {
    const show = (_, work) => {
      const [value, error, reason] = work.estimates[index];
      return element("span", { title: reason }, formatEstimate(value, error, metric));
    };
    return ifAny(
      titleOfMetric(metric),
      `Estimated from samples of ${metric}`,
      (work) => work.estimates?.[index]?.[0],
      show,
    );
  };
  const throughput = (percent, { isDoubtful }) =>
    isDoubtful && percent !== null
      ? element("span", { title: "It may combine passes that disagree" }, `(~) ${formatPercent(percent)}`)
      : formatPercent(percent);
  const ranks = Object.keys(report.hosts).length;
  return [
    ifAny("Calls", "How often it is launched", ({ calls }) => calls, formatCount),
    ifAny("Each", "The duration of one launch", ({ each }) => each, formatTime),
    works.some(({ members }) => members < ranks) &&
      ifAny("Ranks", "How many ranks have it", ({ members }) => members, formatCount),
    ifAny(
      "Overlap",
      "How much longer it takes beside communication than alone",
      ({ overlap }) => overlap,
      (overlap) => signed(formatPercent(100 * overlap), overlap),
    ),
    ifAny(
      "Bus bandwidth",
      "Without the waiting for other ranks",
      (work) => work.collective?.bandwidth,
      (bandwidth, { collective }) => formatBusBandwidth(collective, bandwidth),
    ),
    ifAny("SM", "Its share of the SMs' peak throughput", ({ sm }) => sm, throughput),
    ifAny("Memory", "Its share of the memory's peak throughput", ({ memory }) => memory, throughput),
    ifAny(
      "TFLOP/s",
      "On the tensor cores",
      ({ flops }) => flops,
      (flops) => String(Number((flops / 1e12).toPrecision(3))),
    ),
    // The SM column says as much as the count of instructions.
    ...(report.sampled ?? []).map(estimate).filter((column) => column && column.title !== "Instructions"),
    works.some(({ limit }) => limit) && {
      title: "Limit",
      value: ({ limit }) => limit,
      show: (limit) => element("span", { className: "limit" }, limit),
      isText: true,
    },
  ];
}

/** @param {Work} work @returns {string} */
function searchTextOf(work) {
  return [titleOf(work), work.name, work.fullName, work.collective?.bytes, shortShape(work.shape), work.limit].join(
    " ",
  );
}

/**
 * @param {"measured"|"traced"} id
 * @param {string} title
 * @param {string} share What the shares are of.
 * @param {string} about
 * @returns {() => void} This applies the search again.
 */
function addWorkTable(id, title, share, about) {
  const works = report[id];
  const card = addCard(id, null, element("div", { className: "heading" }, element("h2", {}, title)), ...cutsOf(id));
  const columns = [
    { title: "Work", value: titleOf, show: (_, work) => workLink(work), isText: true },
    shareColumn(works, share),
    ...workColumnsOf(works),
  ];
  const matching = () => {
    const matches = searchTest();
    return works.filter((work) => matches(searchTextOf(work)));
  };
  const replaceRows = addTable(card, id, columns, matching(), { rowsOnPage: 15, mostRows: works.length });
  card.append(hint(`${share}. ${about}`));
  return () => replaceRows(matching());
}

function addWork() {
  const searches = [];
  const ofStep = "Share is of the average rank's step, so work that overlaps adds up to more than 100%";
  if (report.top) {
    const about = "Each is the mean in the trace, with any waiting. The counters are those of the median rank.";
    searches.push(addWorkTable("measured", "The work that takes most time, and what limits it", ofStep, about));
  }
  if (report.traced.length > 0) {
    const estimates =
      report.sampled?.length > 0 ? " Values with ± are estimates from sampled counters, with their errors." : "";
    searches.push(
      report.steps?.step
        ? addWorkTable("traced", "All work in a step", ofStep, `Each is the median, with any waiting.${estimates}`)
        : addWorkTable(
            "traced",
            "Kernels and copies",
            "Share is of the time of all of them",
            "Calls are on all ranks, and Each is their mean.",
          ),
    );
  }
  if (report.measured.length > 0 && !report.top) {
    const share = `Share is of ${report.whole}`;
    const about = "A row has the counters of the median rank. A collective's Each is without its waiting.";
    searches.push(addWorkTable("measured", "Measured work", share, about));
  }
  const search = searchBox("Search the work", () => {
    for (const apply of searches) apply();
  });
  document.querySelector("#measured .heading, #traced .heading")?.append(search);
}

function addRankedAdvice() {
  const { whole, remarks, suggestions } = report.advice;
  if (suggestions.length === 0) return;
  const entry = ({ subject, cause, evidence, remedy, isNearPeak, time, share, works }) => {
    const named = works.slice(0, 6).map((id) => allWork.find((work) => work.id === id));
    const links = named.map(workLink);
    const body = [element("p", {}, evidence, " ", element("b", {}, remedy)), controlRow(...links)];
    const section = foldable(`${cause}: ${subject}`, false, ...body);
    const amount = `${isNearPeak ? "" : "up to "}${formatTime(time)} (${share < 0.01 ? formatShare(share) : formatPercent(100 * share)})`;
    section.firstElementChild.replaceChildren(
      element("b", { className: "saving" }, amount),
      element("b", {}, capitalised(links.length > 0 ? cause : subject)),
      `: ${links.length > 0 ? titleOf(named[0]) : cause}`,
      element("small", {}, works.length > 1 && ` and ${works.length - 1} more`),
    );
    return section;
  };
  const ranked = suggestions.filter(({ isNearPeak }) => !isNearPeak).map(entry);
  const nearPeak = suggestions.filter(({ isNearPeak }) => isNearPeak).map(entry);
  const card = addCard(
    "gains",
    null,
    element(
      "div",
      { className: "heading" },
      element("h2", {}, "Most to gain"),
      element("small", {}, `Estimated savings, of ${whole}. They do not add up.`),
    ),
    ...ranked.slice(0, 3),
    ranked.length === 0 && hint("The rules find nothing that would save much time."),
  );
  const rest = [
    ...ranked.slice(3),
    nearPeak.length > 0 &&
      hint("These are near the GPU's peak, so tuning would gain little of the time that they take:"),
    ...nearPeak,
    ...remarks.map((remark) => hint(remark)),
  ];
  if (rest.some(Boolean))
    card.append(Object.assign(foldable("More", ranked.length === 0, ...rest), { className: "more" }));
}

function showOverview() {
  addVerdict();
  if (report.steps) addBreakdown();
  if (report.advice) addRankedAdvice();
  addWork();
  if (allWork.length === 0) addCard("empty", "The report has no results and no trace");
}
