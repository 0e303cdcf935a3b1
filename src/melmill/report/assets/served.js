// The review: the page with its data on a server, which also saves the decisions.

const POLL = 2000; // ms

async function call(name, asked) {
  let response;
  try {
    const patience = AbortSignal.timeout(name === "poll" ? 600_000 : 60_000);
    response = await fetch(name, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(asked), signal: patience });
  } catch {
    throw new Error("the server does not answer. If it has stopped, run melmill review again and open its new address.");
  }
  if (response.status >= 500) throw new Error("the server has failed, and says why in its terminal.");
  if (!response.ok) throw Object.assign(new Error(await response.text()), { isRefusal: true });
  return response.json();
}

// The list and the place in it are kept in the address, so that they outlast a reload.
function remembered() {
  try {
    return JSON.parse(decodeURIComponent(location.hash.slice(1))) ?? {};
  } catch {
    return {};
  }
}

function servedSource(state) {
  const { query: first, order, id } = remembered();
  let [query, sorting, listName, latest, timer] = [null, order, null, 0, null];

  async function list(asked, { sorted, direction, anew, ...window }) {
    const mine = (latest += Boolean(anew));
    if (anew && asked.search && asked.search !== query?.search) await new Promise((resolve) => setTimeout(resolve, 120)); // more may be typed
    if (mine !== latest) return null;
    const name = anew ? `${Math.random()}` : listName;
    const wanted = anew ? structuredClone({ ...asked, sort: sorted?.name ?? null, descending: direction < 0 }) : query;
    try {
      const found = await call("page", { ...window, count: Math.min(window.count, 1000), query: wanted, list_name: name });
      if (mine !== latest) return null;
      [query, sorting, listName, source.summary] = [wanted, { sorted: sorted && { name: sorted.name }, direction }, name, found.summary];
      return { ...found, filtered: query.where || Object.values(query.filters).some(Boolean), note: source.note(query) };
    } catch (error) {
      return anew && mine === latest ? { rows: [], offset: 0, end: 0, count: 0, note: h("span.alert", {}, error.message) } : null;
    }
  }

  async function rows(known) {
    const found = await call("rows", { ids: known.map(({ id }) => id), columns: Object.keys(query?.filters ?? {}) });
    source.summary = found.summary;
    return found.rows;
  }

  // Browsers refuse to change the address very often.
  function remember(id) {
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify({ query, order: sorting, id }))}`), 150);
  }

  const source = { ...state, query: { filters: {}, where: "", ...first }, order, startAt: id, call, list, rows, remember };
  source.columns = (query) => filteredColumns(query, source.summary.columns);
  return source;
}

function goneView(gone) {
  const columns = ["id", "verdict", "text", "speaker"].map((name) => ({ title: name, value: (row) => row[name], cell: (row) => h("bdi", {}, row[name]) }));
  return card("gone", "Decisions about clips that have left the store", h("p.facts", {}, "Each applies again if its audio comes back."), sortableTable({ columns, rows: gone }).element);
}

async function main() {
  const controls = controlsView();
  const [above, below] = [h("div.parts", {}, h("p.facts", {}, "Looking through the store…")), h("div.parts")];
  document.body.append(h("main", {}, above, below), controls.element);
  let state = await call("poll", {}).catch((error) => controls.fail(error.message));
  if (!state) return;
  const source = servedSource(state);
  const desk = reviewDesk(source, controls);
  const applyAll = h("button.link", { type: "button", onclick: () => desk.aside(null, true) }, "Apply them all again");
  Object.assign(source, { details: desk.details, opened: desk.opened, chosen: desk.chosen, note: ({ tab }) => tab === "aside" && applyAll });
  const clips = desk.attach(clipsView(source));
  const filters = filtersView(clips, source);
  clips.toolbar.after(filters.element);
  above.after(clips.element);
  controls.bind(desk, clips);
  addEventListener("beforeunload", (event) => desk.hasDrafts() && event.preventDefault());

  // Only the parts that differ are replaced, and none that the reader is using.
  function drawOverview(data) {
    const { unbuilt } = data.decisions;
    const { top, histograms, bottom } = layout(data, clips);
    const waiting = unbuilt && h("p.note", {}, `The text or speaker of ${counted(unbuilt, "clip")} has changed. Run the build again to remake the values that depend on it.`);
    for (const [holder, parts] of [[above, top], [below, [waiting, data.gone.length && goneView(data.gone), histograms, bottom]]]) {
      const old = [...holder.children];
      const kept = (part) => old.find((each) => each.id === part.id && each.className === part.className && (each.textContent === part.textContent || (part.id && each.contains(document.activeElement))));
      const wanted = shown(parts).map((part) => kept(part) ?? part);
      for (const each of old) if (!wanted.includes(each)) each.remove();
      wanted.forEach((part, n) => holder.children[n] === part || holder.insertBefore(part, holder.children[n] ?? null));
    }
    Object.assign(source, { overview: data.overview, summary: data.summary });
    document.title = `${data.overview.name} · melmill review`;
    filters.draw();
  }

  drawOverview(state);
  const resumed = source.startAt;
  await clips.refresh({ around: resumed });
  if (resumed) desk.reveal();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL));
    try {
      const now = await call("poll", { surveyed: state.surveyed });
      if (now.overview) drawOverview(now);
      if (now.build !== state.build) await desk.follow();
      else if (now.decided !== state.decided || now.overview) await desk.update();
      state = now;
      controls.connection("");
    } catch (error) {
      controls.connection(`Nothing can be saved: ${error.message}`);
    }
  }
}

main();
