// This file has the page's building blocks. Text from a report only ever becomes a text node, so it cannot inject HTML.

/** @typedef {Node|string|false|null|undefined} Child Anything but a node or a text is left out. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child instanceof Node || typeof child === "string"));
  return node;
}

/** @param {...Child} children @returns {HTMLElement} */
function hint(...children) {
  return element("p", { className: "hint" }, ...children);
}

/** @param {...Child} children @returns {HTMLElement} */
function controlRow(...children) {
  return element("div", { className: "toolbar" }, ...children);
}

/** @param {Choices} choices @param {...Child} children @returns {HTMLElement} */
function link(choices, ...children) {
  return element("a", { href: addressOf(choices) }, ...children);
}

/** @param {string} text @param {() => void} onclick @param {string} [title] @returns {HTMLButtonElement} */
function button(text, onclick, title = text) {
  return element("button", { onclick, title, ariaLabel: title }, text);
}

/**
 * Adds a card to the view.
 * @param {string} id
 * @param {?string} title
 * @param {...Child} children
 */
function addCard(id, title, ...children) {
  const card = element("section", { id, className: "card" }, title && element("h2", {}, title), ...children);
  return document.querySelector("main").appendChild(card);
}

/**
 * Announces what has been left out of a view.
 * @param {string} view
 * @returns {HTMLElement[]}
 */
function cutsOf(view) {
  return report.cuts.filter((cut) => cut.view === view).map(({ text }) => element("p", { className: "alert" }, text));
}

/** @param {([string, string, string?]|false)[]} figures Each has a title, a value and a remark. */
function tiles(figures) {
  const tile = ([title, value, remark]) =>
    element("div", {}, element("dt", {}, title), element("dd", {}, value), remark && element("small", {}, remark));
  return element("dl", { className: "tiles" }, ...figures.filter((figure) => figure !== false).map(tile));
}

/** @param {{title: string, colour: string}[]} entries @returns {HTMLElement} */
function legend(entries) {
  const entry = ({ title, colour }) => element("span", {}, element("i", { style: `background: ${colour}` }), title);
  return element("div", { className: "legend" }, ...entries.map(entry));
}

/** @param {{share: number, colour: string, title?: string}[]} segments @returns {HTMLElement} */
function bar(segments) {
  const segment = ({ share, colour, title }) =>
    element("i", { title: title ?? "", style: `width: ${100 * Math.min(share, 1)}%; background: ${colour}` });
  return element("span", { className: "bar" }, ...segments.map(segment));
}

/**
 * Returns a list that sets one choice of the address.
 * @param {string} label
 * @param {string} name
 * @param {[string, string][]} options Each has a value and a text.
 * @param {string} value
 */
function chooser(label, name, options, value) {
  const entries = options.map(([each, text]) => new Option(text, each, false, each === value));
  const list = element("select", { id: `choose-${name}` }, ...entries);
  list.onchange = () => choose({ [name]: list.value });
  return element("label", {}, `${label} `, list);
}

/**
 * Returns a box that keeps its text in the address.
 * @param {string} placeholder
 * @param {() => void} changed
 */
function searchBox(placeholder, changed) {
  const box = element("input", { type: "search", placeholder, ariaLabel: placeholder, value: chosen("q") ?? "" });
  box.oninput = () => {
    note({ q: box.value });
    changed();
  };
  return box;
}

/** Returns a test for texts that have all the words of the search. @returns {(text: string) => boolean} */
function searchTest() {
  const words = (chosen("q") ?? "").toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

/**
 * Returns a section that stays open or closed when the view changes.
 * @param {string} title
 * @param {...Child} children
 */
function foldable(title, isOpenAtFirst, ...children) {
  const open = isOpenAtFirst !== chosenList("toggled").includes(title);
  const summary = element("summary", {}, title);
  summary.onclick = () => {
    const others = chosenList("toggled").filter((each) => each !== title);
    note({ toggled: (section.open === isOpenAtFirst ? [...others, title] : others).join("|") });
  };
  const section = element("details", { open }, summary, ...children);
  return section;
}

/**
 * Shows the lines beside the pointer, or hides them if there are none.
 * @param {MouseEvent} event
 * @param {string[]} lines
 */
function showTooltip(event, lines) {
  const tooltip = document.getElementById("tooltip");
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.map((line) => element("div", {}, abridge(line, 160))));
  tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 4)}px`;
}

/**
 * Sizes a canvas in CSS pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function penFor(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
}

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: any) => ?(number|string)} value What it sorts by.
 * @property {(value: any, row: any) => Child} [show]
 * @property {boolean} [isText] Other columns hold numbers, and sort the greatest first.
 * @property {string} [about]
 */

/** The tables of the present view, which DataTables keeps until they are destroyed. @type {any[]} */
const shownTables = [];

/**
 * Adds a table that sorts and pages, with DataTables. Its order and page are in the address, under its id.
 * @param {HTMLElement} parent
 * @param {string} id
 * @param {(Column|false)[]} allColumns
 * @param {any[]} rows They start in this order.
 * @param {{rowsOnPage?: number, mostRows?: number, decorate?: (row: any, line: HTMLElement) => void}} [options]
 * @returns {(rows: any[]) => void} This replaces the rows, with up to `mostRows` others.
 */
function addTable(parent, id, allColumns, rows, { rowsOnPage = 20, mostRows = rows.length, decorate } = {}) {
  const columns = allColumns.filter((column) => column !== false);
  const headings = columns.map(({ title, about }) => element("th", { title: about ?? "" }, title));
  const table = parent.appendChild(element("table", {}, element("thead", {}, element("tr", {}, ...headings))));
  const [sorted, direction] = chosenList(`${id}-sort`);
  const sortedColumn = columns.findIndex(({ title }) => title === sorted);
  const firstRow = rowsOnPage * (Number.parseInt(chosen(`${id}-page`), 10) - 1);
  // DataTables would take a cell's text for HTML, so it gets only keys to sort by, and `createdCell` fills the cells.
  const definition = ({ value, show = (each, _row) => each, isText = false }) => ({
    data: null,
    type: isText ? "natural" : "num",
    className: isText ? "" : "number",
    orderSequence: isText ? ["asc", "desc"] : ["desc", "asc"],
    render: (_, purpose, row) => (purpose === "sort" ? (value(row) ?? (isText ? "" : -Number.MAX_VALUE)) : ""),
    createdCell: (cell, _, row) => cell.append(show(value(row), row) || ""),
  });
  const api = jQuery(table).DataTable({
    data: rows,
    columns: columns.map(definition),
    order: sortedColumn < 0 ? [] : [[sortedColumn, direction === "asc" ? "asc" : "desc"]],
    displayStart: firstRow > 0 && firstRow < rows.length ? firstRow : 0,
    pageLength: rowsOnPage,
    dom: mostRows > rowsOnPage ? "t<'pager'ip>" : "t",
    language: { info: "_START_ to _END_ of _TOTAL_", infoEmpty: "", emptyTable: "Nothing matches." },
    createdRow: (line, row) => decorate?.(row, line),
    deferRender: true,
    autoWidth: false,
    searching: false,
    orderMulti: false,
  });
  api.on("draw", () => {
    const [[column, order] = []] = api.order();
    note({
      [`${id}-sort`]: order && `${columns[column].title}|${order}`,
      [`${id}-page`]: api.page() ? api.page() + 1 : null,
    });
  });
  shownTables.push(api);
  return (others) => api.clear().rows.add(others).draw();
}

// In this order "kernel9" comes before "kernel10".
const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
Object.assign(jQuery.fn.dataTable.ext.type.order, {
  "natural-asc": naturalOrder,
  "natural-desc": (a, b) => naturalOrder(b, a),
});

/** @returns {HTMLElement|false} */
function sharingAlert() {
  const text =
    "Ranks share a GPU, so their times are time-sliced. What differs here may show only whose turn it was, and says " +
    "nothing about the GPUs or their links.";
  const isShared = report.sharesGpu || report.measured.some(({ timeSliced }) => timeSliced);
  return isShared && element("p", { className: "alert" }, text);
}
