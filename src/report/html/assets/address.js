// All that the reader has chosen is in the page's address, as "#view=work&id=m3&rank=7". So a link, a reload and Back
// all show the same view.

/** @typedef {Record<string, string|number|null>} Choices A null or empty one is left out of the address. */

/** @param {string} name @returns {?string} */
function chosen(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name);
}

/** @param {string} name @returns {string[]} */
function chosenList(name) {
  return chosen(name)?.split("|") ?? [];
}

/** @param {Choices} choices @returns {string} */
function addressOf(choices) {
  const given = Object.entries(choices).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return `#${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Returns the present address with these changes.
 * @param {Choices} changes
 * @returns {string}
 */
function addressWith(changes) {
  return addressOf({ ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...changes });
}

/** Notes what the view already shows. Back skips such a change. @param {Choices} changes */
function note(changes) {
  history.replaceState(history.state, "", addressWith(changes));
}

/** Like `note`, but Back undoes it. @param {Choices} changes */
function noteStep(changes) {
  if (addressWith(changes) !== location.hash) history.pushState(history.state, "", addressWith(changes));
}

/** Shows the view again with these changes, without scrolling. @param {Choices} changes */
function choose(changes) {
  noteStep(changes);
  showView();
}

/** Goes to another view. @param {Choices} choices */
function visit(choices) {
  location.hash = addressOf(choices);
}
