// Which exit each grade takes, and which while its bin is full.

import { get } from "../api.js";
import { attempt, dialog } from "../controls.js";
import { h, redraw } from "../dom.js";
import { icon } from "../icons.js";
import { exitName } from "../verdicts.js";
import { t } from "../words.js";
import { draft } from "./recipe-draft.js";
import { tile } from "./recipe-rule.js";
import { markOf } from "./recipe-words.js";

function contents(exit) {
  const grades = draft.sheet.grades.filter((grade) => draft.value(["exit", grade]) === exit);
  return [...(exit === draft.sheet.failsafe ? [t("Fail-safe")] : []), ...grades].join(", ") || t("Not in use");
}

/** `changes` gives, for each exit that is allowed, what choosing it sets. */
function chooseAmong(title, setting, changes, why) {
  const exits = [...draft.sheet.exits.slice(1), draft.sheet.exits[0], ...(changes.has(null) ? [null] : [])];
  const barred = exits.some((exit) => !changes.has(exit));
  return dialog(title, (close) => {
    const choice = (exit) => {
      const onclick = () => close(draft.set(...changes.get(exit)));
      const attributes = { onclick, disabled: !changes.has(exit), "aria-pressed": String(exit === draft.value(setting)) };
      if (exit == null) return tile(attributes, icon("stop"), t("None"), t("Feeder stops"));
      return tile(attributes, markOf(exit), exitName(exit), contents(exit));
    };
    return [h(".recipe-tiles", {}, exits.map(choice)), barred && h("p.note", {}, why)];
  });
}

async function chooseExit(name) {
  const { exits } = await get("/api/recipe/exits", { ...draft.query, grade: name });
  const [own, spare] = [["exit", name], ["overflow", name]];
  const changes = new Map(exits.map(({ exit, overflow }) => [exit, [[own, exit], [spare, overflow]]]));
  const why = t("The grey exits would let rejects overflow among good product.");
  await chooseAmong(t("Exit for {name}", { name }), own, changes, why);
}

async function chooseOverflow(name) {
  const { overflows } = await get("/api/recipe/exits", { ...draft.query, grade: name });
  const spare = ["overflow", name];
  const changes = new Map([...overflows, null].map((exit) => [exit, [[spare, exit]]]));
  const why = t("It cannot be the grade's own exit, nor one that mixes rejects with good product.");
  await chooseAmong(t("Overflow exit for {name}", { name }), spare, changes, why);
}

function cell(setting, choose) {
  const exit = draft.value(setting);
  const attributes = { onclick: () => attempt(() => choose(setting[1])), "data-what": setting[0] };
  const look = exit == null ? [icon("stop"), t("Feeder stops")] : [markOf(exit), exitName(exit)];
  const element = tile(attributes, ...look);
  element.classList.toggle("moved", draft.moved(setting));
  return h("td", {}, element);
}

function row(grade) {
  const switched = draft.sheet.bin_switches.includes(draft.value(["exit", grade]));
  return h(
    "tr",
    {},
    h("td.clip", {}, h("b", {}, grade)),
    cell(["exit", grade], chooseExit),
    switched ? cell(["overflow", grade], chooseOverflow) : h("td.note", {}, t("This bin has no level switch")),
  );
}

export function exitsView() {
  const rows = h("tbody");
  const titles = [t("Grade"), t("Exit"), t("When its bin is full")].map((each) => h("th", {}, each));
  return {
    element: h(".exits-view.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, titles)), rows)),
    update: () => redraw(rows, draft.edit, () => draft.sheet.grades.map(row)),
  };
}
