// A sortable table that shows its rows a page at a time.
// A column is {title, value(row), cell(row)?, kind?}; `decorate(row, tr)` may return the rows to show in place of tr.
// A row for which `held(row)` is true stays on show, wherever sorting takes it.

const collator = new Intl.Collator("en", { numeric: true });

function sortableTable({ columns, rows = [], page = 10, sorted = null, decorate = (row, tr) => tr, held = () => false }) {
  let [direction, count, made] = [1, page, new Map()];
  const body = h("tbody");
  const more = h("button.more", { type: "button", onclick: showMore });
  const heads = columns.map((column) =>
    h(`th.${column.kind ?? "words"}`, { scope: "col" }, h("button", { type: "button", onclick: () => sortBy(column) }, column.title)),
  );

  function sortBy(column) {
    direction = column === sorted ? -direction : 1;
    sorted = column;
    sort();
    draw();
  }

  function sort() {
    const keyed = rows.map((row) => [sorted.value(row) ?? null, row]);
    const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    // Rows without a value come last, whichever the direction.
    keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : direction * compare(a, b)));
    rows = keyed.map(([, row]) => row);
    heads.forEach((head, n) => {
      head.ariaSort = columns[n] !== sorted ? null : direction > 0 ? "ascending" : "descending";
    });
  }

  // A row's elements are kept, so that what is open, zoomed or playing in them stays so.
  function elements(row) {
    if (!made.has(row)) {
      const cells = columns.map(({ kind, cell, value }) => h(`td.${kind ?? "words"}`, {}, (cell ?? value)(row)));
      made.set(row, shown([decorate(row, h("tr", {}, cells))]));
    }
    return made.get(row);
  }

  function draw() {
    const listed = rows.filter((row, n) => n < count || held(row));
    const scrolled = [...body.querySelectorAll(".scroller")].map((element) => [element, element.scrollLeft]);
    fill(body, listed.map(elements));
    for (const [element, left] of scrolled) element.scrollLeft = left;
    more.hidden = listed.length === rows.length;
    more.textContent = `Show more (${whole(rows.length - listed.length)} left)`;
  }

  function showMore() {
    const [first] = elements(rows[count]);
    count += 5 * page;
    draw();
    (first.querySelector("button") ?? Object.assign(first, { tabIndex: -1 })).focus();
  }

  function show(chosen) {
    [rows, count, made] = [chosen, page, new Map()];
    if (sorted) sort();
    draw();
  }

  show(rows);
  const table = h("table", {}, h("thead", {}, h("tr", {}, heads)), body);
  return { element: h("div.table", {}, table, more), show };
}
