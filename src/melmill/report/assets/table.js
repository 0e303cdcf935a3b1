// A sortable table that shows its rows a page at a time, from wherever they are kept.
// A column is {title, value(row), cell(row)?, kind?}; `decorate(row, tr)` may return the rows to show in place of tr.

const collator = new Intl.Collator("en", { numeric: true });

// `load({sorted, direction, offset, count, around, anew})` gives {rows, offset, end, count}, a promise of it, or nothing.
// A row for which `held(row)` is true stays on show, wherever sorting takes it.
function pagedTable({ columns, load, page = 10, key = (row) => row, decorate = (row, tr) => tr, held = () => false, order }) {
  let { sorted = null, direction = 1 } = order ?? {};
  let [listed, offset, end, count, turn] = [[], 0, 0, 0, 0];
  const made = new Map(); // a row's elements are kept, so that what is open, zoomed or playing in them stays so
  const [head, body] = [h("tr"), h("tbody")];
  const earlier = h("button.more", { type: "button", hidden: true, onclick: async () => focusOn(await extend(-1)) });
  const more = h("button.more", { type: "button", hidden: true, onclick: async () => focusOn(await extend(1)) });
  const cells = (row) => columns.map(({ kind, cell, value }) => h(`td.${kind ?? "words"}`, {}, (cell ?? value)(row)));
  const rows = () => listed.map((name) => made.get(name).row);
  const strays = () => [...made].filter(([name, { row }]) => held(row) && !listed.includes(name)).map(([name]) => name);

  function focusOn(row) {
    const { tr } = (row !== undefined && made.get(key(row))) || {};
    if (tr) (tr.querySelector("button") ?? Object.assign(tr, { tabIndex: -1 })).focus({ preventScroll: held(row) });
  }

  function setColumns(chosen) {
    columns = chosen;
    const heading = (column) => h("button", { type: "button", onclick: () => sortBy(column) }, column.title);
    fill(head, columns.map((column) => h(`th.${column.kind ?? "words"}`, { scope: "col" }, heading(column))));
    for (const { row, tr } of made.values()) fill(tr, cells(row));
    for (const cell of body.querySelectorAll(".panel > td")) cell.colSpan = columns.length;
    markSorted();
  }

  const isSorted = (column) => (column.name ?? column.title) === (sorted?.name ?? sorted?.title);

  function markSorted() {
    columns.forEach((column, n) => {
      head.children[n].ariaSort = !isSorted(column) ? null : direction > 0 ? "ascending" : "descending";
    });
  }

  async function sortBy(column) {
    [sorted, direction] = [column, isSorted(column) ? -direction : 1];
    markSorted();
    if (!(await show({ length: Math.max(page, end - offset), holding: true }))) return;
    // Under headings that stick, the rows on the screen are now others.
    if (body.getBoundingClientRect().top < 0) ([...made.values()].find(({ row }) => held(row))?.tr ?? body.firstChild)?.scrollIntoView();
  }

  // A row that is on show already takes the new one's facts.
  function update(row) {
    const old = made.get(key(row));
    if (!old) return;
    const hadFocus = old.tr.contains(document.activeElement);
    if (old.row !== row) Object.assign(old.row, row);
    fill(old.tr, cells(old.row));
    if (hadFocus) old.tr.querySelector("button")?.focus({ preventScroll: true });
  }

  function enter(row) {
    if (made.has(key(row))) update(row);
    else {
      const tr = h("tr", {}, cells(row));
      made.set(key(row), { row, tr, elements: shown([decorate(row, tr)]) });
    }
    return key(row);
  }

  function draw() {
    const names = new Set([...listed, ...strays()]);
    for (const [name, { elements }] of made) {
      if (names.has(name)) continue;
      for (const element of elements) element.remove();
      made.delete(name);
    }
    const scrolled = [...body.querySelectorAll(".scroller")].map((element) => [element, element.scrollLeft]);
    let place = body.firstChild;
    for (const element of [...names].flatMap((name) => made.get(name).elements)) {
      if (element === place) place = place.nextSibling;
      else body.insertBefore(element, place);
    }
    for (const [element, left] of scrolled) element.scrollLeft = left;
    Object.assign(earlier, { hidden: !offset, textContent: `Show earlier (${whole(offset)})` });
    Object.assign(more, { hidden: end >= count, textContent: `Show more (${whole(count - end)} left)` });
  }

  // Lists the rows afresh. False if a later call has overtaken this one, or the rows could not be had.
  async function show({ length = page, holding = false, around = null, from = 0 } = {}) {
    const mine = ++turn;
    const found = await load({ sorted, direction, offset: from, count: length, around, anew: true });
    if (mine !== turn || !found) return false;
    ({ offset, end, count } = found);
    listed = found.rows.map(enter);
    for (const name of holding ? [] : strays()) {
      for (const element of made.get(name).elements) element.remove();
      made.delete(name);
    }
    draw();
    return true;
  }

  // Adds the rows after those on show, or before, and gives the nearest of them.
  async function extend(way) {
    const [mine, from] = [turn, way > 0 ? end : Math.max(0, offset - 5 * page)];
    if (way > 0 ? end >= count : !offset) return undefined;
    const found = await load({ sorted, direction, offset: from, count: way > 0 ? 5 * page : offset - from });
    if (mine !== turn || !found) return undefined;
    const names = found.rows.map(enter);
    [offset, end, count] = [Math.min(offset, found.offset), Math.max(end, found.end), found.count];
    listed = [...new Set(way > 0 ? [...listed, ...names] : [...names, ...listed])];
    draw();
    return made.get(names.at(way > 0 ? 0 : -1))?.row;
  }

  setColumns(columns);
  return {
    element: h("div.table", {}, earlier, h("table", {}, h("thead", {}, head), body), more),
    ...{ show, extend, update, setColumns, focusOn, rows },
    find: (name) => made.get(name),
    place: (row) => ({ at: listed.includes(key(row)) ? offset + listed.indexOf(key(row)) : null, count }),
    order: () => ({ sorted, direction }),
  };
}

// A `load` for rows that are at hand. `all()` gives them, for each new list.
function pagesOf(all) {
  let rows;
  return ({ sorted, direction, offset, count, anew }) => {
    if (anew) rows = all();
    if (anew && sorted) {
      const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
      const keyed = rows.map((row) => [sorted.value(row) ?? null, row]);
      // Rows without a value come last, whichever the direction.
      keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : direction * compare(a, b)));
      rows = keyed.map(([, row]) => row);
    }
    return { rows: rows.slice(offset, offset + count), offset, end: Math.min(offset + count, rows.length), count: rows.length };
  };
}

function sortableTable({ columns, rows }) {
  const table = pagedTable({ columns, load: pagesOf(() => rows) });
  table.show();
  return table;
}
