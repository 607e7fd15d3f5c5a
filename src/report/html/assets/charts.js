// This file draws the charts, with Chart.js.

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = COLOURS.faint;
Chart.defaults.borderColor = COLOURS.line;
Chart.defaults.font.family = "system-ui, sans-serif";
Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });

const PALETTE = ["#3274c4", "#d4513c", "#2f9e85", "#8a6bbf", "#c98a12", "#1b9aaa", "#c2437f", "#6b7a1f"];

/** @param {HTMLElement} parent @param {string} label @param {number} height @param {object} configuration */
function addChart(parent, label, height, configuration) {
  const canvas = element("canvas", { role: "img", ariaLabel: label });
  parent.append(element("div", { className: "chart", style: `height: ${height}px` }, canvas));
  new Chart(canvas, configuration);
}

/** @param {string} text @returns {object} */
function axisTitle(text) {
  return { display: true, text };
}

/** @param {string} title @param {(value: number) => string} format @returns {object} */
function logAxis(title, format) {
  const isPowerOfTen = (value) => Math.abs(Math.log10(value) - Math.round(Math.log10(value))) < 1e-9;
  const afterBuildTicks = (axis) => {
    axis.ticks = axis.ticks.filter(({ value }) => isPowerOfTen(value));
  };
  return { type: "logarithmic", title: axisTitle(title), afterBuildTicks, ticks: { callback: format } };
}

/**
 * Returns the powers of ten around the values.
 * @param {number[]} values
 * @returns {{min: number, max: number}}
 */
function decadesAround(values) {
  const [least, most] = d3.extent(values).map(Math.log10);
  return { min: 10 ** Math.floor(least - 0.1), max: 10 ** Math.ceil(most + 0.1) };
}

/** @param {string} label @param {object[]} data @param {number} index @returns {object} */
function curve(label, data, index) {
  const colour = PALETTE[index % PALETTE.length];
  return { label, data, showLine: true, pointRadius: 0, borderWidth: 2, borderColor: colour, backgroundColor: colour };
}

/**
 * The action may destroy the chart, so it waits until Chart.js is done with the click.
 * @param {(hit: any) => void} action
 */
function afterClick(action) {
  return (_, [hit]) => hit && queueMicrotask(() => action(hit));
}

/** Returns the options of a chart with a bar for each item. @param {(index: number) => void} onClick */
function clickableBars(onClick) {
  return {
    interaction: { mode: "index", intersect: false },
    onClick: afterClick(({ index }) => onClick(index)),
    onHover: ({ native }) => native.target.style.setProperty("cursor", "pointer"),
    datasets: { bar: { categoryPercentage: 1, maxBarThickness: 56 } },
  };
}

/** @param {string} title @returns {object} */
function categoryAxis(title) {
  return {
    title: axisTitle(title),
    grid: { display: false },
    ticks: { maxRotation: 0, sampleSize: 8, autoSkipPadding: 16 },
  };
}

/** @param {HTMLElement} parent @param {Step[]} steps @param {(step: Step) => void} onClick */
function addStepChart(parent, steps, onClick) {
  const datasets = STEP_PARTS.map(({ title, colour, of }) => {
    return { label: title, data: steps.map(of), backgroundColor: colour };
  });
  const callbacks = {
    title: ([{ dataIndex }]) => `Step ${steps[dataIndex].number}: ${formatTime(steps[dataIndex].duration)}`,
    label: ({ dataset, raw }) => `${dataset.label}: ${formatTime(raw)}`,
  };
  addChart(parent, "Each step", 150, {
    type: "bar",
    data: { labels: steps.map(({ number }) => number), datasets },
    options: {
      ...clickableBars((index) => onClick(steps[index])),
      plugins: { legend: { display: false }, tooltip: { callbacks, filter: ({ raw }) => raw > 0 } },
      scales: {
        x: { ...categoryAxis("Step"), stacked: true },
        y: { stacked: true, ticks: { maxTicksLimit: 5, callback: timeTick } },
      },
    },
  });
}

/**
 * Labels a tick of a linear axis of time.
 * @param {number} value
 * @param {number} _
 * @param {any[]} ticks
 */
function timeTick(value, _, ticks) {
  return formatTick(value, ticks.length > 1 ? ticks[1].value - ticks[0].value : 1);
}

/**
 * Draws one metric for each rank. Outliers and the rank that is shown have colours of their own.
 * @param {HTMLElement} parent
 * @param {string[]} ranks
 * @param {RankColumn} column
 * @param {number} shown
 * @param {(index: number) => void} onClick
 */
function addRankChart(parent, ranks, column, shown, onClick) {
  const data = ranks.map((_, index) => numbersAmong([atRank(column.values, index)])[0] ?? null);
  const outliers = new Set(column.outliers);
  const colours = ranks.map((_, index) =>
    outliers.has(index) ? COLOURS.waiting : index === shown ? COLOURS.compute : "#a9c2e3",
  );
  // A bar among hundreds would be thinner than a pixel, and an outlier has to be seen.
  const isCrowded = ranks.length > 128;
  const pointRadius = ranks.map((_, index) => (outliers.has(index) || index === shown ? 5 : 1.5));
  const { unit, format } = scaleFor(column.unit, d3.max(data, Math.abs) ?? 0);
  const callbacks = {
    title: ([{ label }]) => `Rank ${label} on ${hostOf(label)}`,
    label: ({ dataIndex }) => valueOnRank(column, dataIndex),
  };
  addChart(parent, "Across the ranks", 200, {
    type: isCrowded ? "line" : "bar",
    data: {
      labels: ranks,
      datasets: [{ data, backgroundColor: colours, borderWidth: 0, showLine: false, pointRadius }],
    },
    options: {
      ...clickableBars(onClick),
      ...(isCrowded && { interaction: { mode: "nearest", intersect: false } }),
      plugins: { legend: { display: false }, tooltip: { callbacks } },
      scales: {
        x: categoryAxis("Rank"),
        y: { beginAtZero: true, title: axisTitle(unit), ticks: { maxTicksLimit: 6, callback: format } },
      },
    },
  });
}

/** @param {HTMLElement} parent @param {RankDetails["roofline"]} points */
function addRoofline(parent, points) {
  const across = decadesAround(
    points.flatMap(({ intensity, peak, bandwidth }) => [intensity, peak / bandwidth / 5, (2 * peak) / bandwidth]),
  );
  const datasets = points.flatMap(({ name, rate, peak, intensity, bandwidth }, index) => {
    const roof = [across.min, peak / bandwidth, across.max].map((x) => ({ x, y: Math.min(peak, x * bandwidth) }));
    const label = `${name}: ${threeDigits(rate, "FLOP/s")}, ${formatPercent((100 * rate) / peak)} of its peak`;
    const kernel = { ...curve(label, [{ x: intensity, y: rate }], index), pointRadius: 6, pointHoverRadius: 7 };
    return [curve("", roof, index), kernel];
  });
  const heights = datasets.flatMap(({ data }) => data.map(({ y }) => y));
  const callbacks = { label: ({ raw }) => `${threeDigits(raw.y, "FLOP/s")} at ${threeDigits(raw.x, "FLOP")} a byte` };
  addChart(parent, "Roofline", 280, {
    type: "scatter",
    data: { datasets },
    options: {
      plugins: { legend: { labels: { filter: ({ text }) => text !== "" } }, tooltip: { callbacks } },
      scales: {
        x: { ...logAxis("Operations for each byte of DRAM traffic", (value) => threeDigits(value, "")), ...across },
        y: { ...logAxis("FLOP/s", (value) => threeDigits(value, "")), ...decadesAround(heights) },
      },
    },
  });
}

/** @param {HTMLElement} parent @param {[string, number][]} stalls */
function addStallChart(parent, stalls) {
  const total = d3.sum(stalls, ([, value]) => value);
  const largest = [...stalls].sort((a, b) => b[1] - a[1]).slice(0, 8);
  const data = largest.map(([, value]) => (100 * value) / total);
  addChart(parent, "What warps wait for", 280, {
    type: "bar",
    data: { labels: largest.map(([name]) => name), datasets: [{ data, backgroundColor: COLOURS.compute }] },
    options: {
      indexAxis: "y",
      plugins: { legend: { display: false } },
      scales: { x: { title: axisTitle("% of the warps' time") }, y: { grid: { display: false } } },
    },
  });
}

/** @param {HTMLElement} parent @param {RankDetails["timelines"]} timelines @param {RankColumn[]} columns */
function addCounterChart(parent, timelines, columns) {
  const datasets = timelines.map(({ metric, points }, index) => {
    const column = columns.find(({ name }) => name === metric);
    const peak = column?.unit === "%" ? 100 : d3.max(points, ([, value]) => value) || 1;
    const data = points.map(([x, value]) => ({ x, y: value === null ? null : (100 * value) / peak }));
    const scale = column?.unit === "%" ? "" : ` (up to ${formatValue(peak, column?.unit ?? "")} a sample)`;
    return { ...curve(`${column?.label ?? metric}${scale}`, data, index), borderWidth: 1.5 };
  });
  const scales = {
    x: { ticks: { callback: timeTick } },
    y: { title: axisTitle("% of peak, or of its largest sample") },
  };
  addChart(parent, "Over time", 260, { type: "scatter", data: { datasets }, options: { scales } });
}

/** @param {HTMLElement} parent @param {Map<string, Work[]>} series The work has a size and a bandwidth. */
function addBandwidthChart(parent, series) {
  const datasets = [...series].map(([label, works], index) => {
    const data = works.map((work) => ({ x: work.collective.bytes[1], y: work.collective.bandwidth, work }));
    data.sort((a, b) => a.x - b.x);
    return { ...curve(label, data, index), borderWidth: 1, pointRadius: 5, pointHoverRadius: 7 };
  });
  const points = datasets.flatMap(({ data }) => data);
  const callbacks = { label: ({ raw }) => `${titleOf(raw.work)}: ${formatBandwidth(raw.y)}` };
  addChart(parent, "Bandwidth against size", 340, {
    type: "scatter",
    data: { datasets },
    options: {
      onClick: afterClick((hit) => visit({ view: "work", id: datasets[hit.datasetIndex].data[hit.index].work.id })),
      plugins: { tooltip: { callbacks } },
      scales: {
        x: { ...logAxis("Size", (size) => threeDigits(size, "B")), ...decadesAround(points.map(({ x }) => x)) },
        y: {
          ...logAxis("Bus bandwidth", (rate) => threeDigits(rate, "B/s")),
          ...decadesAround(points.map(({ y }) => y)),
        },
      },
    },
  });
}
