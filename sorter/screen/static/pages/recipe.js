// The recipe in force: choose another, or try a change on the latest items, apply it and undo it.

import { Refused, get, post } from "../api.js";
import { actions, button, dialog, field, form, toast } from "../controls.js";
import { fill, h, redraw } from "../dom.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { number, t } from "../words.js";
import { chooseRecipe, explained } from "./recipe-choose.js";
import { draft } from "./recipe-draft.js";
import { exitsView } from "./recipe-exits.js";
import { ruleView, tile } from "./recipe-rule.js";
import { outcome, splitView } from "./recipe-split.js";
import { byWhom, changeList } from "./recipe-words.js";

const ENGINEER = { right: "engineer", live: true };
const FOLLOW_MS = 300;
const REFRESH_MS = 3000;
const MOST_TABS = 3; // of rules; with more, one button opens a list of them
const EXITS = Symbol("exits");

let tab = null; // a rule's name, or EXITS
let applying = false;

async function apply() {
  const { query, edit } = draft;
  const preview = await get("/api/recipe/preview", query);
  await dialog(t("Apply these changes?"), (close) => {
    const name = field(t("Name of the new recipe. The present one is kept as it is."));
    name.hidden = true; // or a touch keyboard would cover the changes
    const askName = () => {
      [name.hidden, saveAs.hidden] = [false, true];
      name.focus();
    };
    const saveAs = button(t("Give it a new name"), askName, { icon: "tag", kind: "save-as" });
    const send = async () => {
      const to = name.value.trim();
      const renamed = to && to !== draft.sheet.name ? [{ what: "name", to }] : [];
      applying = true;
      try {
        const body = { based_on: query.based_on, edit: [...edit, ...renamed] };
        if (!(await explained(post("/api/recipe/apply", body)))) return;
        await draft.load().finally(() => draft.discard());
        toast(t("Applied. New items are sorted this way."));
        close();
      } catch (error) {
        if (error.status === 409) await draft.load();
        if (draft.overtaken) close();
        throw error;
      } finally {
        applying = false;
        draft.set();
      }
    };
    const buttons = [button(t("Cancel"), () => close()), button(t("Apply"), send, { ...ENGINEER, kind: "primary" })];
    return form(changeList(preview.changes), h("p", {}, outcome(preview)), name, actions(saveAs, buttons));
  }, "recipe-confirm");
}

async function undo() {
  await draft.load();
  const { id, earlier } = draft.latest;
  if (!earlier) return;
  await dialog(t("Undo the last change?"), (close) => {
    const send = async () => {
      const now = await explained(post("/api/recipe/undo", { based_on: id, to: earlier.id })).finally(close);
      if (now) toast(t("Undone. The line sorts as it did before."));
    };
    const buttons = actions(button(t("Cancel"), () => close()), button(t("Undo"), send, { ...ENGINEER, kind: "primary" }));
    return [changeList(earlier.changes ?? [], earlier.more_changes), buttons];
  }, "recipe-confirm");
}

function title({ name, who, time_ns, undoable }) {
  const since = t("In use since {when}", { when: byWhom({ who, time_ns }) });
  return [
    h(".grow.live", {}, h("h2.clip", {}, name), h("p.note.clip", {}, since)),
    button(t("Undo last change"), undo, { ...ENGINEER, icon: "undo", disabled: !undoable }),
    button(t("Choose recipe"), chooseRecipe),
  ];
}

function overtaken(latest) {
  const keep = () => {
    const lost = draft.carryOver();
    if (lost) toast(t("{n} of your changes have no place in this recipe.", { n: number(lost) }));
  };
  const text = t("The recipe was changed while you were editing: {when}.", { when: byWhom(latest) });
  return h(".panel.warning.row", { role: "alert" }, icon("warning"), h("b.grow", {}, text), button(t("Keep my changes"), keep));
}

function footer({ size, stuck, wrong }) {
  const state = wrong ? t("These changes do not fit together.") : t("Changes not applied yet: {n}", { n: number(size) });
  const hint = t("Try a change. The line is not affected until you apply it.");
  return [
    size ? h("p.pending", {}, wrong && icon("warning"), state) : h("p.note", {}, hint),
    button(t("Discard"), () => draft.discard(), { disabled: !size }),
    button(t("Apply"), apply, { ...ENGINEER, kind: "primary", disabled: !size || stuck || wrong }),
  ];
}

function tabs(names, show) {
  const own = tab === EXITS ? names[0] : tab;
  const ruleTab = (name) => button(name, () => show(name), { pressed: tab === name });
  const list = () =>
    dialog(t("Rules"), (close) => {
      const choice = (name) => tile({ onclick: () => close(show(name)), "aria-pressed": String(tab === name) }, null, name);
      return h(".recipe-tiles", {}, names.map(choice));
    }, "wide");
  const all = button(t("All {n} rules", { n: names.length }), list, { icon: "more", kind: "all-rules" });
  const rules = names.length > MOST_TABS ? [ruleTab(own), all] : names.map(ruleTab);
  return [rules, button(t("Exits"), () => show(EXITS), { pressed: tab === EXITS, icon: "air", kind: "exits-tab" })];
}

export function open(root, scope) {
  const top = h(".title.panel.row");
  const [notice, tabRow, editor, foot] = [".notice", ".tabs", ".editor", ".foot"].map((each) => h(each));
  const split = splitView();
  const body = h(".body", {}, h(".settings.panel", {}, tabRow, editor), h(".split.panel", {}, split.parts, foot));
  const waiting = h("p.empty");
  let [view, viewed, preview] = [null, [], null];
  let [asking, wanted, askedMs] = [false, false, 0];

  function draw() {
    const { sheet, latest, size } = draft;
    const rule = tab === EXITS ? null : (sheet.rules.find((each) => each.name === tab) ?? sheet.rules[0]);
    tab = rule?.name ?? EXITS;
    if (!view) fill(root, top, notice, body);
    if (viewed[0] !== sheet.id) preview = null;
    if (viewed[0] !== sheet.id || viewed[1] !== tab) {
      [view, viewed] = [rule ? ruleView(rule) : exitsView(), [sheet.id, tab]];
      fill(editor, view.element);
      split.update(preview, !rule);
    }
    const { name, who, time_ns } = latest;
    redraw(top, { name, who, time_ns, undoable: !!latest.earlier }, title);
    redraw(notice, draft.overtaken && !applying && { who, time_ns }, (data) => data && overtaken(data));
    const names = sheet.rules.map((each) => each.name);
    redraw(tabRow, [names, rule?.name], () => tabs(names, show));
    redraw(foot, { size, stuck: draft.overtaken, wrong: size > 0 && preview?.problems.length > 0 }, footer);
    view.update(preview);
    split.update(preview);
  }

  /** One at a time, and then only for the newest edit, so that a quick finger builds no queue. */
  async function ask() {
    wanted = true;
    if (asking) return;
    asking = true;
    while (wanted && !scope.signal.aborted) {
      [wanted, askedMs] = [false, performance.now()];
      const query = { ...draft.query, rule: tab === EXITS ? null : tab };
      const failed = (error) => (error instanceof Refused ? null : reportError(error));
      const answer = await get("/api/recipe/preview", query).catch(failed);
      preview = query.based_on === draft.sheet.id ? (answer ?? null) : null;
      if (!scope.signal.aborted) draw();
    }
    asking = false;
  }

  function show(chosen = tab) {
    tab = chosen;
    draw();
    ask();
  }

  async function follow() {
    if (!live.status) return;
    if (!view || live.status.recipe.id !== draft.latest.id) await draft.load();
    else if (performance.now() - askedMs > REFRESH_MS) ask();
  }

  fill(root, waiting);
  scope.onStatus((status) => fill(waiting, status ? null : t("There is no contact with the line.")));
  draft.addEventListener("change", () => show(), { signal: scope.signal });
  scope.every(FOLLOW_MS, follow, (error) => fill(waiting, t(error.message)));
}
