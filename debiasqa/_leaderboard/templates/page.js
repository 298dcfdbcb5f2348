const form = document.querySelector("form");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

for (const [name, selector] of [["section", "section"], ["training", "article"]]) {
  for (const title of new Set(all(selector).map((part) => part.dataset.title))) {
    form.elements[name].add(new Option(title, title));
  }
}

function filter() {
  const { method, section, training } = form.elements;
  const among = (values, choice) => !choice.value || values.includes(choice.value);
  const fits = (part, choice) => among([part.dataset.title], choice);
  const empty = (part, selector) => all(selector, part).every((child) => child.hidden);
  for (const row of all("article tbody tr")) row.hidden = !among([row.dataset.method], method);
  for (const plot of all("section figure")) {
    plot.hidden = !among(JSON.parse(plot.dataset.trainings), training) || !among(JSON.parse(plot.dataset.methods), method);
  }
  for (const part of all("article")) part.hidden = !fits(part, training) || empty(part, "tbody tr");
  for (const part of all("section")) part.hidden = !fits(part, section) || empty(part, "article");
  document.getElementById("empty").hidden = !empty(document, "section");
}

function sort(heading) {
  const column = heading.cellIndex;
  const body = heading.closest("table").tBodies[0];
  const before = heading.getAttribute("aria-sort");
  const sign = (before ? before === "descending" : column === 0) ? 1 : -1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first.cells[column], second.cells[column]];
    if (column === 0) return sign * a.textContent.localeCompare(b.textContent);
    // A cell with no figure goes last either way.
    return !a.dataset.order - !b.dataset.order || sign * (a.dataset.order - b.dataset.order) || 0;
  });
  body.append(...rows);
}

form.hidden = false;
form.addEventListener("input", filter);
// A form takes its new values only after these events.
form.addEventListener("reset", () => setTimeout(filter));
addEventListener("pageshow", () => setTimeout(filter));
document.querySelector("nav").addEventListener("click", (event) => {
  if (event.target.hash && document.querySelector(event.target.hash).closest("[hidden]")) {
    form.reset();
    filter();
  }
});
form.addEventListener("submit", (event) => event.preventDefault());
for (const heading of all("article thead th")) heading.addEventListener("click", () => sort(heading));
