// This file reads the JSON that prof has put into the page. types.d.ts describes it.

/** @type {Map<string, any>} */
const parsedParts = new Map();

/**
 * Returns null if the page lacks the part.
 * @param {string} id
 * @returns {any}
 */
function part(id) {
  if (!parsedParts.has(id)) parsedParts.set(id, JSON.parse(document.getElementById(id)?.textContent ?? "null"));
  return parsedParts.get(id);
}

/** @type {ReportData} */
const report = part("report");
const allWork = [...report.measured, ...report.traced];
const hasSeveralRanks = Object.keys(report.hosts).length > 1;

/** @template Value @param {PerRank<Value>} values @param {number} index @returns {Value} */
function atRank(values, index) {
  return values[values.length === 1 ? 0 : index];
}

/** @param {string} label A rank's label starts with its number. @returns {string} */
function hostOf(label) {
  return report.hosts[Number.parseInt(label, 10)] ?? "";
}

/** @param {number} index This indexes report.steps.ranks. @returns {Step[]} */
function stepsOf(index) {
  return (part("steps")?.[index] ?? []).map(([number, start, duration, compute, exposed, waiting, idle, host]) => {
    return { number, start, duration, compute, exposed, waiting, idle, host };
  });
}

/** Takes the lower of two middle values, so that of two ranks the slower stands out. @param {number[]} values */
function lowerMedian(values) {
  return Float64Array.from(values).sort()[(values.length - 1) >> 1];
}

/** @param {any[]} values @returns {number[]} */
function numbersAmong(values) {
  return values.filter((value) => typeof value === "number");
}

const COLOURS = {
  compute: "#3274c4",
  overlap: "#2f9e85",
  communication: "#e9a23b",
  waiting: "#d4513c",
  host: "#8a6bbf",
  idle: "#b4bcc8",
  copy: "#6b8299",
  range: "#c9d2de",
  text: "#1b2430",
  faint: "#5b6676",
  line: "#e3e7ed",
};

/**
 * The parts of a step, which add up to its duration. Where a trace does not tell the waiting or the host's part, the
 * whole of the exposed or idle time is in the part beside it.
 * @type {{title: string, colour: string, of: (times: Breakdown) => number}[]}
 */
const STEP_PARTS = [
  { title: "Compute", colour: COLOURS.compute, of: (times) => times.compute },
  {
    title: "Exposed communication",
    colour: COLOURS.communication,
    of: (times) => Math.max(times.exposed - times.waiting, 0),
  },
  { title: "Exposed, waiting for a rank", colour: COLOURS.waiting, of: (times) => times.waiting ?? 0 },
  { title: "Idle", colour: COLOURS.idle, of: (times) => Math.max(times.idle - times.host, 0) },
  { title: "Idle, waiting for the host", colour: COLOURS.host, of: (times) => times.host ?? 0 },
];

/** The headings of the metrics of --set pmsampling. */
const SAMPLED_TITLES = {
  "sm__cycles_active.avg.pct_of_peak_sustained_elapsed": "SMs active",
  "sm__inst_executed_realtime.avg.pct_of_peak_sustained_elapsed": "SM",
  "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed": "Tensor",
  "lts__t_sectors.avg.pct_of_peak_sustained_elapsed": "L2",
  "dram__bytes.avg.pct_of_peak_sustained_elapsed": "DRAM",
  "sm__inst_executed_realtime.sum": "Instructions",
  "sm__cycles_elapsed.avg": "SM cycles",
};

/** @param {string} metric @returns {string} */
function titleOfMetric(metric) {
  return Object.hasOwn(SAMPLED_TITLES, metric) ? SAMPLED_TITLES[metric] : metric;
}
