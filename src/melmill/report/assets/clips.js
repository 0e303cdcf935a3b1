// The table of clips, with its tabs and its search.
//
// Its `source` is the page's own data (embedded.js) or a server (served.js), and has:
//   summary        {counts by tab, kinds, has: {rank, speaker, pitch, text}}, kept up to date
//   list(query, window)   a page of rows, as `pagedTable` loads them, and a `note` for the reader
//   details(row)   what an open row shows
//   opened(query, rows)   the ids of those rows of a new list that are to be open
// and perhaps a `query` to start from, further `columns(query)`, and `chosen(row)`, which takes over the clicks.

const TABS = {
  asked: "Asked for", suspects: "Suspects", sample: "Sample", all: "All clips", undecided: "Undecided",
  kept: "Kept", dropped: "Dropped", corrected: "Corrected", aside: "Set aside", failed: "Failed",
};

function clipsView(source) {
  const firstTab = () => Object.keys(TABS).find((name) => source.summary.counts[name]) ?? "all";
  const query = { tab: firstTab(), kind: null, speaker: null, search: "", ...source.query };
  let [open, words, beforeSearch, laidOut, isNewList] = [new Set(), searchWords(query.search), null, "", false];

  const measure = (title, field, name, unit, format = whole) => ({
    title,
    name,
    kind: `number.${field}`,
    value: (row) => row[field],
    cell: (row) => row[field] !== null && `${format(row[field])} ${unit}`,
  });

  function columns() {
    const { has } = source.summary;
    return shown([
      has.rank && { title: "Rank", name: ":rank", kind: "number.rank", value: (row) => row.rank || null, cell: (row) => String(row.rank || "") },
      { title: "Clip", name: "id", kind: "id", value: (row) => row.id, cell: opener },
      has.speaker && { title: "Speaker", name: "speaker", kind: "speaker", value: (row) => row.speaker, cell: (row) => h("bdi", {}, row.speaker) },
      measure("Length", "seconds", "seconds", "s", (seconds) => seconds.toFixed(1)),
      measure("Level", "level", ":level", "dB", (level) => (level > -200 ? whole(level) : "−∞")),
      has.pitch && measure("Pitch", "pitch", ":pitch", "Hz"),
      source.columns?.(query),
      {
        title: !has.text ? "Reason" : has.rank ? "Reason, or transcript" : "Transcript",
        name: ":about",
        kind: "about",
        value: (row) => row.findings[0]?.join(" ") ?? (row.text || null),
        cell: about,
      },
    ]);
  }

  function opener(row) {
    const properties = { type: "button", ariaExpanded: String(open.has(row.id)) };
    return h(row.drawn ? "button.opener.drawn" : "button.opener", properties, h("bdi", {}, row.id));
  }

  function about(row) {
    const label = (kind, name = kind) => [h(`span.kind.is-${kind}`, {}, name), " "];
    const lines = row.findings.map(([kind, reason]) => h("p", {}, label(kind), reason));
    if (row.failure) lines.unshift(h("p", {}, label("failed", row.failure[0]), row.failure[1]));
    const marks = shown([
      row.verdict && label({ keep: "kept", drop: "dropped" }[row.verdict]),
      row.isHeard && label("heard", "machine's text"),
      Object.keys(row.own ?? {}).length && label("corrected"),
      row.aside?.length && label("aside", "set aside"),
    ]);
    const said = !lines.length && h("p.said", { dir: "auto" }, glimpse(row.text ?? "", words));
    return [marks.length && h("span.marks", {}, marks), lines, said];
  }

  function decorate(row, tr) {
    tr.className = "clip";
    tr.onclick = () => {
      if (!getSelection().isCollapsed && tr.contains(getSelection().anchorNode)) return; // the reader is copying text
      if (source.chosen) source.chosen(row);
      else setOpen(open.has(row.id) ? [...open].filter((id) => id !== row.id) : [...open, row.id]);
    };
    return [tr, h("tr.panel", { hidden: true })];
  }

  function setOpen(ids) {
    const before = open;
    open = new Set(ids);
    for (const { row, tr, elements: [, panel] } of shown([...before, ...open].map(table.find))) {
      const isOpen = open.has(row.id);
      tr.querySelector(".opener").ariaExpanded = String(isOpen);
      tr.classList.toggle("open", isOpen);
      if (panel.hidden !== isOpen) continue;
      panel.hidden = !isOpen;
      fill(panel, isOpen && h("td", { colSpan: tr.children.length }, source.details(row)));
    }
  }

  async function load({ sorted, direction, ...window }) {
    words = searchWords(query.search);
    const found = await source.list(query, { sorted, direction, ...window });
    if (found && window.anew) {
      const elsewhere = found.elsewhere && h("button.link", { type: "button", onclick: () => select("all") }, `${whole(found.elsewhere)} more in all clips`);
      const count = (query.search.trim() || !found.count || found.filtered) && `${found.count ? counted(found.count, "clip") : "No clips"} found. `;
      fill(status, count, elsewhere && [elsewhere, ". "], found.note);
    }
    if (found) drawControls();
    return found;
  }

  const table = pagedTable({ columns: [], page: 20, load, decorate, key: (row) => row.id, held: (row) => open.has(row.id), order: source.order });
  const search = h("input", { type: "search", dir: "auto", value: query.search, placeholder: "Search ids, speakers, text, reasons", ariaLabel: "Search the clips", oninput });
  const [tabBar, chips, status] = [h("div.tabs"), h("div.chips"), h("p.status", { role: "status" })];
  const clean = h("p.clean", {}, "No clip looks suspect.");
  const toolbar = h("div.toolbar", {}, tabBar, search);
  const view = h("section.card", { id: "clips" }, toolbar, clean, chips, status, table.element);
  const currentTab = () => tabBar.querySelector("[aria-pressed=true]");

  // A new search looks through all the clips, and clearing it leads back.
  function oninput() {
    const previous = beforeSearch;
    beforeSearch = search.value ? (previous ?? [query.tab, query.kind, query.speaker]) : null;
    query.search = search.value;
    if (search.value && !previous) select("all", null, query.speaker);
    else if (!search.value && previous) select(...previous);
    else refresh();
  }

  function drawControls() {
    const { counts, kinds, has } = source.summary;
    const toggles = () => [...view.querySelectorAll(".tabs button, .chips button")];
    const focused = toggles().indexOf(document.activeElement);
    const toggle = (name, pressed, onclick, label, count) =>
      h(`button.${name}`, { type: "button", ariaPressed: String(pressed), onclick }, label, " ", h("small", {}, count));
    const tabs = Object.keys(TABS).filter((name) => counts[name] || name === query.tab || name === "all");
    fill(tabBar, tabs.map((name) => toggle("tab", name === query.tab, () => select(name), TABS[name], whole(counts[name] ?? 0))));
    fill(
      chips,
      query.tab === "suspects" &&
        Object.entries({ ...(query.kind && { [query.kind]: 0 }), ...kinds }).map(([name, count]) =>
          toggle(`kind.is-${name}`, name === query.kind, () => select("suspects", name === query.kind ? null : name), name, whole(count)),
        ),
      query.speaker !== null && toggle("kind", true, () => select(query.tab), `speaker ${query.speaker}`, "×"),
    );
    if (focused >= 0) (toggles()[focused] ?? currentTab()).focus({ preventScroll: true });
    clean.hidden = has.rank;
    const wanted = columns();
    if (laidOut !== (laidOut = JSON.stringify(wanted))) table.setColumns(wanted);
  }

  function select(tab, kind = null, speaker = null) {
    Object.assign(query, { tab, kind, speaker });
    drawControls();
    return refresh({ reopen: true });
  }

  async function refresh({ reopen = false, ...window } = {}) {
    isNewList ||= reopen;
    if (!(await table.show(window))) return;
    setOpen(source.opened(query, table.rows(), isNewList ? null : open));
    isNewList = false;
  }

  function goTo(tab, speaker = null) {
    [search.value, query.search, beforeSearch] = ["", "", null];
    select(tab, null, speaker);
    view.scrollIntoView();
    (speaker === null ? currentTab() : chips.lastChild).focus();
  }

  drawControls();
  return { element: view, table, query, search, toolbar, refresh, setOpen, drawControls, columns, goTo };
}
