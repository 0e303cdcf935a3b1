// The bar at the foot of a review: a button for each action, with its key, and what has become of the last one.

function controlsView() {
  const [place, said] = [h("span.place"), h("span.said", { role: "status" })];
  const [problem, buttons] = [h("p.problem", { role: "alert" }), h("div.buttons")];
  const made = {};
  let isOffline = false;

  function bind(desk, clips) {
    const judge = (verdict) => () => desk.decide({ verdict }, verdict !== null);
    const actions = [
      ["ArrowUp", "Back", "↑", () => desk.step(-1)],
      ["ArrowDown", "Next", "↓", () => desk.step(1)],
      [" ", "Play", "Space", desk.toggle],
      ["r", "Again", "R", desk.replay],
      ["a", "Around", "A", desk.toggleAround, "Play cut clips with the seconds around them"],
      ["k", "Keep", "K", judge("keep")],
      ["d", "Drop", "D", judge("drop")],
      ["n", "Neither", "N", judge(null), "Take back keep or drop"],
      ["t", "Text", "T", () => desk.edit("text"), "Correct the text"],
      ["s", "Speaker", "S", () => desk.edit("speaker"), "Correct the speaker"],
      ["u", "Undo", "U", desk.undo],
      ["/", "Search", "/", () => clips.search.focus()],
    ];
    for (const [key, label, sign, action, title = ""] of actions) {
      made[key] = h(`button.is-${label.toLowerCase()}`, { type: "button", title, onclick: () => action() }, label, " ", h("kbd", {}, sign));
    }
    fill(buttons, actions.map(([key]) => made[key]));
    const keys = Object.fromEntries([...actions.map(([key, , , action]) => [key, action]), ["ArrowLeft", () => desk.turnPage(-1)], ["ArrowRight", () => desk.turnPage(1)]]);

    document.addEventListener("keydown", (event) => {
      const { target, ctrlKey, metaKey } = event;
      if (event.defaultPrevented || event.isComposing || event.keyCode === 229 || event.altKey) return;
      // On a keyboard of another script, a letter is the Latin one on the same key.
      const typed = /^[\0-\x7f]+$/.test(event.key) ? event.key : event.code.replace(/^Key/, "");
      let key = typed.length === 1 ? typed.toLowerCase() : typed;
      if (target.matches("input, textarea, select")) {
        if (target !== clips.search || !["Enter", "ArrowDown"].includes(key)) return;
        key = "r";
      } else if (ctrlKey || metaKey) key = key === "z" && !event.shiftKey ? "u" : null;
      else if (target.matches("audio, summary") && /^( |Arrow(Left|Right))$/.test(key)) return;
      if (!Object.hasOwn(keys, key)) return;
      event.preventDefault();
      if (desk.awaitsForm()) return; // these letters are meant for it
      if (!event.repeat || key.startsWith("Arrow")) keys[key](); // a key that is held down decides once
    });
  }

  function show(current, { around, canUndo }) {
    const { row, at, count } = current ?? {};
    fill(place, row && [h("bdi", {}, row.id), at !== null && ` · ${whole(at + 1)} of ${whole(count)}`]);
    for (const key of " rkdts") made[key].disabled = !row?.samples;
    made.n.disabled = !row?.verdict;
    made.u.disabled = !canUndo;
    made.a.disabled = !row?.isCut;
    [made.a.ariaPressed, made.k.ariaPressed, made.d.ariaPressed] = [around, row?.verdict === "keep", row?.verdict === "drop"].map(String);
  }

  function fail(message) {
    isOffline = false;
    fill(said);
    fill(problem, h("span", {}, message), h("button.pill", { type: "button", onclick: () => fill(problem) }, "Dismiss"));
  }

  return {
    ...{ element: h("footer", {}, h("div", {}, problem, h("p", {}, place, said), buttons)), bind, show, fail },
    say(message) {
      fill(problem);
      fill(said, message);
    },
    // What the server's silence has to say gives way to a failed save, and goes by itself.
    connection(message) {
      if (!isOffline && problem.hasChildNodes()) return;
      fill(problem, message);
      isOffline = Boolean(message);
    },
  };
}
