// This file has the view of all ranks at once: a heat map with a row for each rank.

/**
 * @typedef {object} HeatColumn
 * @property {string} title
 * @property {string[]} ranks
 * @property {(?number)[]} values There is one for each of `ranks`.
 * @property {boolean} isWaiting A greater value means that the rank waits for others, not that it delays them.
 * @property {(rank: string) => Choices} target
 */

/**
 * @typedef {object} HeatMeasure
 * @property {string} id
 * @property {string} title
 * @property {string} across What a column is.
 * @property {string} caption
 * @property {() => HeatColumn[]} columns
 * @property {(values: number[], isWaiting: boolean) => (value: number) => number} shading From 0, pale, to 1, dark.
 */

/** A busy host delays a launch by a quarter of this by chance, so smaller times stay pale. */
const CLEAR_DELAY_NS = 2e6;

/** @type {HeatMeasure["shading"]} */
function shadeDelays(values) {
  const most = Math.max(d3.max(values), CLEAR_DELAY_NS);
  return (value) => value / most;
}

/** @type {HeatMeasure["shading"]} */
function shadeRatios(values, isWaiting) {
  // Launches of one kernel differ by about a microsecond, however short it is.
  const usual = (isWaiting ? d3.min(values) : lowerMedian(values)) + 1000;
  return (value) => Math.log2(value / usual);
}

/** @param {Work[]} works @param {string} name @returns {HeatColumn[]} */
function workColumns(works, name) {
  return works.flatMap((work) => {
    const { ranks, columns } = /** @type {WorkRanks} */ (part(work.id));
    const column = columns.find((each) => each.name === name);
    if (!column) return [];
    return {
      title: `${titleOf(work)} ${shortShape(work.collective ? "" : work.shape)}`,
      ranks,
      values: ranks.map((_, index) => /** @type {?number} */ (atRank(column.values, index))),
      isWaiting: name === "waiting" || (name === "duration" && work.kind === "communication"),
      target: (rank) => ({ view: "work", id: work.id, rank, metric: name }),
    };
  });
}

/** @returns {HeatColumn[]} */
function stepColumns() {
  const byNumber = new Map();
  report.steps.ranks.forEach(({ label }, index) => {
    for (const step of stepsOf(index)) {
      if (!byNumber.has(step.number)) byNumber.set(step.number, new Map());
      byNumber.get(step.number).set(label, step);
    }
  });
  return [...byNumber]
    .sort(([a], [b]) => a - b)
    .map(([number, steps]) => ({
      title: `Step ${number}`,
      ranks: [...steps.keys()],
      values: [...steps.values()].map(({ compute, idle }) => compute + idle),
      isWaiting: false,
      target: (rank) => timelineAt(steps.get(rank), rank),
    }));
}

/** @returns {HeatMeasure[]} */
function heatMeasures() {
  const launches = [...report.measured].sort((a, b) => a.order - b.order);
  const has = (name) => launches.some(({ id }) => part(id).columns.some((column) => column.name === name));
  const durations =
    "Red is a rank that takes longer than the median rank for a local kernel, and is darkest at twice as long. Blue " +
    "is a rank that stays longer than the quickest in a collective, where it waits: there the late rank is the palest.";
  const startUp = report.top
    ? ""
    : " If a column is the job's first launch, it shows only which rank was last to start.";
  const ofLaunches = (id, title, caption, shading) => {
    const across = "Measured work, in the order of its launches";
    return has(id) && { id, title, caption, shading, across, columns: () => workColumns(launches, id) };
  };
  return [
    report.steps?.step && {
      id: "steps",
      title: "Own time in each step",
      across: "Steps",
      caption:
        "Own time is compute and idle time, which no other rank can have caused. Red is a rank that needs longer " +
        "for it than the median rank, and is darkest at a quarter of a step more. A rank that holds the others up has a " +
        "red row.",
      columns: stepColumns,
      shading: (values) => {
        const usual = lowerMedian(values);
        return (value) => (4 * (value - usual)) / report.steps.step;
      },
    },
    report.traced.length > 0 && {
      id: "traced",
      title: "Duration in the trace",
      across: "Traced work, the greatest share first",
      caption: durations,
      columns: () => workColumns(report.traced, "duration"),
      shading: shadeRatios,
    },
    ofLaunches(
      "late",
      "Arrival",
      `Red is a rank that arrives after the median rank, and so holds the others up.${startUp}`,
      shadeDelays,
    ),
    ofLaunches("duration", "Duration", durations, shadeRatios),
    ofLaunches(
      "waiting",
      "Waiting",
      "Blue is a rank that waits for others at a collective. The rank that holds them up is the palest.",
      shadeDelays,
    ),
  ].filter(Boolean);
}

/**
 * Puts the values into a grid. A cell that stands for several ranks or columns takes the darkest among them.
 * @param {HeatMeasure} measure
 * @param {HeatColumn[]} columns
 * @param {string[]} ranks
 * @param {number} mostRows
 * @param {number} mostColumns
 */
function heatGrid(measure, columns, ranks, mostRows, mostColumns) {
  const [ranksInRow, columnsInCell] = [Math.ceil(ranks.length / mostRows), Math.ceil(columns.length / mostColumns)];
  const [height, width] = [Math.ceil(ranks.length / ranksInRow), Math.ceil(columns.length / columnsInCell)];
  const rowOf = new Map(ranks.map((rank, index) => [rank, Math.floor(index / ranksInRow)]));
  /** @type {{column: HeatColumn, rank: string, value: number, usual: number, shade: number}[]} */
  const cells = new Array(width * height);
  columns.forEach((column, index) => {
    const known = numbersAmong(column.values);
    const [shadeOf, usual] = [measure.shading(known, column.isWaiting), lowerMedian(known)];
    column.values.forEach((value, member) => {
      if (value === null) return;
      const [rank, shade] = [column.ranks[member], Math.max(0, Math.min(1, shadeOf(value))) || 0];
      const at = rowOf.get(rank) * width + Math.floor(index / columnsInCell);
      if (!(cells[at]?.shade >= shade)) cells[at] = { column, rank, value, usual, shade };
    });
  });
  return { cells, width, height, ranksInRow, columnsInCell };
}

/** @param {HTMLElement} parent @param {HeatMeasure} measure */
function addHeatMap(parent, measure) {
  const columns = measure.columns();
  const ranks = [...new Set(columns.flatMap((column) => column.ranks))].sort(naturalOrder);
  const labels = parent.appendChild(element("canvas", { ariaHidden: "true" }));
  const canvas = parent.appendChild(element("canvas", { role: "img", ariaLabel: "Heat map" }));
  const labelWidth = 150;
  const room = Math.max(parent.clientWidth - labelWidth, 100);
  const { cells, width, height, ranksInRow, columnsInCell } = heatGrid(measure, columns, ranks, 128, room / 4);
  const cellWidth = Math.min(Math.floor(room / width), 110);
  const cellHeight = Math.max(4, Math.min(Math.floor(520 / height), 36));

  const pen = penFor(canvas, width * cellWidth, height * cellHeight);
  pen.textAlign = "center";
  const [reds, blues] = ["#b3261e", "#1c56a3"].map((dark) => d3.interpolateRgb("#f1f3f6", dark));
  const gap = Math.min(cellWidth, cellHeight) > 6 ? 1 : 0;
  cells.forEach(({ column, value, shade }, at) => {
    const [x, y] = [(at % width) * cellWidth, Math.floor(at / width) * cellHeight];
    pen.fillStyle = (column.isWaiting ? blues : reds)(shade);
    pen.fillRect(x, y, cellWidth - gap, cellHeight - gap);
    if (cellWidth < 64 || cellHeight < 14) return;
    pen.fillStyle = shade > 0.55 ? "#fff" : COLOURS.text;
    pen.fillText(formatTime(value), x + cellWidth / 2, y + cellHeight / 2);
  });
  const labelPen = Object.assign(penFor(labels, labelWidth, height * cellHeight), { fillStyle: COLOURS.faint });
  for (let row = 0; row < height; row += Math.ceil(15 / cellHeight)) {
    const [first, last] = [ranks[row * ranksInRow], ranks[(row + 1) * ranksInRow - 1] ?? ranks.at(-1)];
    const label = first === last ? `Rank ${first} on ${abridge(hostOf(first), 12)}` : `Ranks ${first} to ${last}`;
    labelPen.fillText(label, 0, Math.max(6, Math.min((row + 0.5) * cellHeight, height * cellHeight - 6)));
  }

  const headings = element("canvas", {
    ariaHidden: "true",
    style: `display: block; margin: 12px 0 -8px ${labelWidth}px`,
  });
  parent.before(headings);
  const headingPen = Object.assign(penFor(headings, width * cellWidth, 16), { fillStyle: COLOURS.faint });
  const columnsAHeading = Math.ceil(110 / cellWidth);
  for (let index = 0; index < width; index += columnsAHeading) {
    headingPen.fillRect(index * cellWidth, 0, 1, 16);
    headingPen.fillText(abridge(columns[index * columnsInCell].title, 15), index * cellWidth + 4, 8, 104);
  }

  const cellAt = ({ offsetX, offsetY }) =>
    cells[Math.floor(offsetY / cellHeight) * width + Math.floor(offsetX / cellWidth)];
  const describe = ({ column, rank, value, usual }) => [
    column.title,
    `Rank ${rank} on ${hostOf(rank)}: ${formatTime(value)}`,
    `Median rank: ${formatTime(usual)}`,
  ];
  canvas.onpointermove = (event) => showTooltip(event, cellAt(event) ? describe(cellAt(event)) : []);
  canvas.onpointerleave = (event) => showTooltip(event, []);
  canvas.onclick = (event) => cellAt(event) && visit(cellAt(event).column.target(cellAt(event).rank));
  const merged = [ranksInRow > 1 && `${ranksInRow} ranks`, columnsInCell > 1 && `${columnsInCell} columns`].filter(
    Boolean,
  );
  parent.after(
    hint(
      `Across: ${measure.across.toLowerCase()}, ${formatCount(columns.length)} in all. `,
      "Each column is judged by itself. ",
      merged.length > 0 && `A cell stands for ${merged.join(" and ")}, and shows the darkest. `,
      "A white cell has no value. Click a cell to open it.",
    ),
  );
}

function showRanks() {
  const measures = heatMeasures();
  if (measures.length === 0) {
    addCard("heat", "All ranks", hint("The report has no times to compare."));
    return;
  }
  const measure = measures.find(({ id }) => id === chosen("map")) ?? measures[0];
  const options = measures.map(({ id, title }) => /** @type {[string, string]} */ ([id, title]));
  const card = addCard(
    "heat",
    "All ranks",
    controlRow(chooser("Show", "map", options, measure.id)),
    element("p", { className: "caption" }, measure.caption),
    sharingAlert(),
    ...cutsOf(measure.id === "steps" || measure.id === "traced" ? measure.id : "measured"),
  );
  addHeatMap(card.appendChild(element("div", { className: "heat" })), measure);
}
