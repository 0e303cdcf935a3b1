// A filter for any column of the store, or an SQL condition. A column that has one is shown, and so can be sorted by.

const SQL = ":sql";

function filtersView(clips, source) {
  const { query } = clips;
  const column = h("select", { ariaLabel: "Column to show and filter", onchange: chosen });
  const typed = h("input", { type: "text", dir: "auto", ariaLabel: "Filter", hidden: true, onchange: () => set(column.value, typed.value) });
  const chips = h("span.set");
  const filterOf = (name) => (name === SQL ? query.where : query.filters[name]);
  const choices = () => {
    const shownAlready = clips.columns().filter(({ name }) => !(name in source.summary.columns));
    const own = shownAlready.map(({ name, title, kind }) => [name, name === ":about" ? "Transcript" : title, kind.startsWith("number")]);
    const further = Object.entries(source.summary.columns).map(([name, type]) => [name, name, ["int", "float"].includes(type)]);
    return [...own, ...further, [SQL, "SQL condition"]];
  };

  function chosen() {
    const [name, , isNumber] = choices().find(([name]) => name === column.value) ?? [];
    const placeholder = name === SQL ? "seconds > 4 AND speaker = 'ann'" : isNumber ? "> 4, or 2 to 10" : "contains";
    Object.assign(typed, { hidden: !name, placeholder, value: filterOf(name) ?? "" });
    if (name in source.summary.columns && !(name in query.filters)) set(name, "");
  }

  // A column that is only passed on the way to another does not stay.
  function set(name, text) {
    for (const [other, filter] of Object.entries(query.filters)) if (!filter) delete query.filters[other];
    if (name === SQL) query.where = text ?? "";
    else if (text === null) delete query.filters[name];
    else query.filters[name] = text;
    if (text === null) {
      column.value = "";
      column.focus();
      chosen();
    }
    draw();
    clips.refresh();
  }

  function draw() {
    const [all, value] = [choices(), column.value];
    if (column.length !== all.length + 1) {
      fill(column, h("option", { value: "" }, "Filter or show a column…"), all.map(([value, title]) => h("option", { value }, title)));
      column.value = value;
    }
    const active = all.filter(([name]) => filterOf(name) || (name in query.filters && name in source.summary.columns));
    const chip = ([name, title]) => h("button.kind", { type: "button", title: "Remove", onclick: () => set(name, null) }, name !== SQL && `${title} `, filterOf(name), " ×");
    fill(chips, active.map(chip));
  }

  draw();
  return { element: h("div.filters", {}, column, typed, chips), draw };
}

// The columns that the filters add to the table.
function filteredColumns({ filters }, types) {
  const text = (cell) => (cell === null ? "" : typeof cell === "number" ? whole(Number(cell.toPrecision(4))) : typeof cell === "string" ? cell : JSON.stringify(cell));
  return Object.keys(filters).filter((name) => name in types).map((name) => ({
    title: name,
    name,
    kind: ["int", "float"].includes(types[name]) ? "number.further" : "further",
    cell: (row) => h("bdi", {}, (types[name] === "int" ? String(row.cells[name] ?? "") : text(row.cells[name] ?? null)).slice(0, GLIMPSE)),
  }));
}
