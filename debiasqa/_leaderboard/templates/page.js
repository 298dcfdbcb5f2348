const form = document.querySelector("form");
const rowsAsWritten = all("article tbody tr");

function all(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

// Offer the title of each element that matches the selector, once.
function addChoices(select, selector) {
  const titles = new Set(all(selector).map((element) => element.dataset.title));
  for (const title of titles) select.add(new Option(title, title));
}

// Tell whether a filter is set to "All", or to one of the values.
function allows(select, values) {
  return select.value === "" || values.includes(select.value);
}

function allHidden(selector, root) {
  return all(selector, root).every((element) => element.hidden);
}

// Hide the rows and plots that the filters rule out, and then the tables and sections that are left empty.
function filter() {
  const { method, section, training } = form.elements;
  for (const row of all("article tbody tr")) {
    row.hidden = !allows(method, [row.dataset.method]);
  }
  for (const plot of all("section figure")) {
    const trainings = JSON.parse(plot.dataset.trainings);
    const methods = JSON.parse(plot.dataset.methods);
    plot.hidden = !allows(training, trainings) || !allows(method, methods);
  }
  for (const table of all("article")) {
    table.hidden = !allows(training, [table.dataset.title]) || allHidden("tbody tr", table);
  }
  for (const part of all("section")) {
    part.hidden = !allows(section, [part.dataset.title]) || allHidden("article", part);
  }
  document.getElementById("empty").hidden = !allHidden("section", document);
}

// Compare two cells by their figures, or else by their text. Figures come first, whichever way the sort goes.
function compare(a, b, sign) {
  if (a.dataset.order && b.dataset.order) return sign * (a.dataset.order - b.dataset.order);
  if (a.dataset.order) return -1;
  if (b.dataset.order) return 1;
  return sign * a.textContent.localeCompare(b.textContent);
}

// Sort a table by a column. Names start from A, and figures from the highest. A second click reverses that.
function sort(heading) {
  const column = heading.cellIndex;
  const isNames = column === 0;
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : isNames;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const sign = ascending ? 1 : -1;
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column], sign));
  body.append(...rows);
}

// Put every table back in the order in which it was written.
function unsort() {
  for (const heading of all("[aria-sort]")) heading.removeAttribute("aria-sort");
  for (const row of rowsAsWritten) row.parentNode.append(row);
}

// Clear the filters if a link in the contents leads to something that they hide.
function reveal(link) {
  if (link.hash && document.querySelector(link.hash).closest("[hidden]")) {
    for (const select of all("select", form)) select.value = "";
    filter();
  }
}

addChoices(form.elements.section, "section");
addChoices(form.elements.training, "article");
form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", unsort);
// A form takes its new values only after these two events.
form.addEventListener("reset", () => setTimeout(filter));
addEventListener("pageshow", () => setTimeout(filter));
document.querySelector("nav").addEventListener("click", (event) => reveal(event.target));
for (const heading of all("article thead th")) heading.addEventListener("click", () => sort(heading));
