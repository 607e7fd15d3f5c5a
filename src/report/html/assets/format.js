// This file turns numbers into text, to the same digits as prof's text pages. A missing number reads "n/a".

const TIME_UNITS = ["ns", "us", "ms", "s"];
const PREFIXES = ["", "K", "M", "G", "T", "P"];
const COUNT_FORMAT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });

/**
 * Returns how often 1,000 goes into the value, up to `most`.
 * @param {number} value
 * @param {number} most
 */
function thousands(value, most) {
  return Math.max(0, Math.min(most, Math.floor(Math.log10(Math.abs(value)) / 3)));
}

/**
 * Chooses the unit that suits values of that magnitude.
 * @param {string} baseUnit
 * @param {number} magnitude
 * @returns {{unit: string, format: (value: ?(number|string)) => string}}
 */
function scaleFor(baseUnit, magnitude) {
  const isTime = baseUnit === "ns";
  const power = isTime || /^(hz$|byte|flop(\/s)?$)/.test(baseUnit) ? thousands(magnitude, isTime ? 3 : 5) : 0;
  const format = (value) => {
    if (typeof value !== "number") return value ?? "n/a";
    const isWhole = power === 0 && Number.isInteger(value) && baseUnit !== "%";
    return isWhole
      ? formatCount(value)
      : d3
          .format(",.2f")(value / 1000 ** power)
          .replace("−", "-");
  };
  return { unit: isTime ? TIME_UNITS[power] : PREFIXES[power] + baseUnit, format };
}

/** @param {?(number|string)} value @param {string} baseUnit @returns {string} */
function formatValue(value, baseUnit) {
  if (typeof value !== "number") return value ?? "n/a";
  const { unit, format } = scaleFor(baseUnit, value);
  return `${format(value)}${unit === "%" ? "" : " "}${unit}`.trimEnd();
}

/** @param {?number} nanoseconds @returns {string} */
function formatTime(nanoseconds) {
  return formatValue(typeof nanoseconds === "number" ? Math.round(nanoseconds) : null, "ns");
}

/**
 * Gives a time enough digits to tell it from one that is `step` away.
 * @param {number} time
 * @param {number} step
 */
function formatTick(time, step) {
  const power = thousands(10 * step, 3);
  const digits = Math.max(0, -Math.floor(Math.log10(step / 1000 ** power) + 1e-9));
  const number = (time / 1000 ** power).toLocaleString("en-US", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
  return `${number} ${TIME_UNITS[power]}`;
}

/** @param {?number} count @returns {string} */
function formatCount(count) {
  if (count > 0 && count < 0.1) return count.toPrecision(1);
  return typeof count === "number" ? COUNT_FORMAT.format(count) : "n/a";
}

/** @param {?number} share 1 is the whole. @returns {string} */
function formatShare(share) {
  return typeof share === "number" ? `${(100 * share).toFixed(1)}%` : "n/a";
}

/** @param {?number} percent @returns {string} */
function formatPercent(percent) {
  return typeof percent === "number" ? `${percent.toFixed(0)}%` : "n/a";
}

/** @param {string} text A formatted number. @param {number} value @returns {string} */
function signed(text, value) {
  return value > 0 ? `+${text}` : text;
}

/** @param {number} value @param {string} unit @returns {string} */
function threeDigits(value, unit) {
  const power = thousands(Number(value.toPrecision(3)), 5);
  return `${Number((value / 1000 ** power).toPrecision(3))} ${PREFIXES[power]}${unit}`;
}

/** It keeps to GB/s, as nccl-tests does, unless that is far too large. @param {?number} bytesASecond */
function formatBandwidth(bytesASecond) {
  if (typeof bytesASecond !== "number") return "n/a";
  const [value, unit] = bytesASecond < 999e3 ? [bytesASecond / 1e3, "KB/s"] : [bytesASecond / 1e9, "GB/s"];
  return `${value < 999 ? Number(value.toPrecision(3)) : Math.round(value)} ${unit}`;
}

/** @param {Work["collective"]} collective @param {?number} bandwidth @returns {string} */
function formatBusBandwidth({ mayHoldWaiting }, bandwidth) {
  return `${mayHoldWaiting && bandwidth !== null ? "at least " : ""}${formatBandwidth(bandwidth)}`;
}

/** @param {?[number, number]} bytes The least and the most. @returns {string} */
function formatSizes(bytes) {
  return bytes ? [...new Set(bytes)].map((size) => threeDigits(size, "B")).join(" to ") : "n/a";
}

/** @param {?number} value @param {number} error @param {string} metric @returns {string} */
function formatEstimate(value, error, metric) {
  if (value === null) return "n/a";
  if (metric.includes(".pct")) return `${value.toFixed(0)}±${Math.ceil(error)}%`;
  const power = thousands(Math.max(value, error), 5);
  const unit = 1000 ** power;
  return `${(value / unit).toFixed(1)}±${(Math.ceil((10 * error) / unit) / 10).toFixed(1)}${PREFIXES[power]}`;
}

/** @param {number} count @param {string} one @param {string} [many] @returns {string} */
function counted(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** @param {string} text @returns {string} */
function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} text @param {number} length @returns {string} */
function abridge(text, length) {
  return text.length > length ? `${text.slice(0, length)}...` : text;
}

/**
 * Returns a collective's operation and size, or else the kernel's name.
 * @param {Work} work
 * @returns {string}
 */
function titleOf({ name, collective }) {
  if (!collective) return name;
  const size = collective.bytes ? ` of ${formatSizes(collective.bytes)}` : "";
  return `${collective.operation}${size}${collective.ranks ? ` on ${counted(collective.ranks, "rank")}` : ""}`;
}

/**
 * Returns "(2,66)x(384)" for "(2, 66, 1)x(384, 1, 1)".
 * @param {string} shape
 * @returns {string}
 */
function shortShape(shape) {
  return shape.replace(/\([\d, ]+\)/g, (sizes) => sizes.replace(/(, 1)+\)/, ")").replaceAll(" ", ""));
}
