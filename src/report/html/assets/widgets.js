// This file has the page's building blocks. Text from a report only ever becomes a text node, so it cannot inject HTML.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 * @param {...(Node|string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @param {string} text @returns {HTMLElement} */
function hint(text) {
  return element("p", { className: "hint" }, text);
}

/** @param {?number} nanoseconds @returns {string} */
function formatTime(nanoseconds) {
  if (nanoseconds === null) return "n/a";
  const size = Math.abs(nanoseconds);
  if (size >= 1e9) return `${(nanoseconds / 1e9).toFixed(2)} s`;
  if (size >= 1e6) return `${(nanoseconds / 1e6).toFixed(2)} ms`;
  return size >= 1e3 ? `${(nanoseconds / 1e3).toFixed(2)} us` : `${Math.round(nanoseconds)} ns`;
}

/** @param {?number} count @returns {string} */
function formatCount(count) {
  return count === null ? "n/a" : count.toLocaleString("en-US");
}

/** @param {string} text @param {number} length @returns {string} */
function abridge(text, length) {
  return text.length > length ? `${text.slice(0, length)}...` : text;
}

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: any) => any} value What it sorts by.
 * @property {(value: any, row: any) => (Node|string)} [show]
 * @property {string} [style]
 */

/**
 * @param {Column[]} columns
 * @param {any[]} rows
 * @param {(row: any, line: HTMLElement) => void} [decorate]
 * @returns {HTMLElement}
 */
function sortableTable(columns, rows, decorate) {
  const lines = rows.map((row) => {
    const cells = columns.map(({ value, show, style }) =>
      element("td", { className: style ?? "" }, show ? show(value(row), row) : String(value(row))),
    );
    const line = element("tr", {}, ...cells);
    decorate?.(row, line);
    return { row, line };
  });
  const body = element("tbody", {}, ...lines.map(({ line }) => line));
  const headings = columns.map(({ title, value, style }) => {
    const heading = element("th", { className: style === "number" ? style : "" }, element("button", {}, title));
    heading.onclick = () => {
      const sign = heading.ariaSort === "descending" ? 1 : -1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const key = ({ row }) => value(row) ?? -Infinity;
      lines.sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
      body.append(...lines.map(({ line }) => line));
    };
    return heading;
  });
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  return element("div", { className: "scroll" }, table);
}

/** @param {string} command @returns {HTMLElement} */
function copyButton(command) {
  const button = element("button", { className: "copy", title: command }, "Copy the command to profile it");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A browser gives no clipboard to a page that comes over plain HTTP.
      window.prompt("Copy this command:", command);
    }
  };
  return button;
}
