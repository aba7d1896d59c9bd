// Grades, exits, limits and the differences between recipes, in plain words.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { exitMark, exitName } from "../verdicts.js";
import { moment, number, t } from "../words.js";
import { draft } from "./recipe-draft.js";

export const markOf = (exit) => exitMark(exit, false, draft.sheet.exits);

/** No grade stands for the fail-safe exit. */
export function gradeMark(grade) {
  return grade == null ? exitMark(draft.sheet.failsafe, true, draft.sheet.exits) : markOf(draft.value(["exit", grade]));
}

export const gradeName = (grade) => grade ?? t("Fail-safe");

/** With every decimal that it has, and at least `digits`. */
export function exact(value, unit = "", digits = 0) {
  while (digits < 12 && Math.abs(value - Number(value.toFixed(digits))) > 1e-12 * Math.abs(value)) digits++;
  return `${number(value, digits)} ${unit}`.trim();
}

export const sureness = (share) => `${exact(100 * share)}%`;

export function byWhom({ who, time_ns }) {
  if (!time_ns) return "";
  return who ? t("{time}, by {who}", { time: moment(time_ns), who }) : moment(time_ns);
}

function titleOf({ what, subject: name, part, between }) {
  const values = { name, part, lower: between[0], upper: between[1] };
  const titles = {
    name: () => t("Name of the recipe"),
    edge: () => t("{name}: limit between {lower} and {upper}", values),
    band: () => t("{name}: grade of range {part}", values),
    class: () => t("{name}: grade for {part}", values),
    min_confidence: () => t("{name}: how sure it must be", values),
    doubtful: () => t("{name}: when it is not sure", values),
    unknown: () => t("{name}: unfamiliar items", values),
    exit: () => t("Exit for {name}", values),
    overflow: () => t("Overflow exit for {name}", values),
    grade: () => t("Grade {name}", values),
    rule: () => t("Rule {name}", values),
    colour: () => t("Colour {name}", values),
    model: () => t("Use of the model {name}", values),
    file: () => t("Model {name}", values),
    corrections: () => t("Laboratory correction of {name}", values),
    other: () => t("Other settings"),
  };
  return titles[what]();
}

function valueOf({ what, subject }, value) {
  if (what === "edge") return exact(value, draft.latest.rules.find((each) => each.name === subject)?.unit);
  if (what === "min_confidence") return sureness(value);
  if (what === "exit" || what === "overflow") return value == null ? t("None") : exitName(value);
  return gradeName(value);
}

function howOf(change, nameOfFile) {
  const { what, from, to } = change;
  const step = (before, after) => [h("span", {}, before), icon("bypass"), h("b", {}, after)];
  if (what === "file" && nameOfFile(from) !== nameOfFile(to)) return step(nameOfFile(from), nameOfFile(to));
  if (what !== "file" && from !== true && to !== true) return step(valueOf(change, from), valueOf(change, to));
  return h("b", {}, from == null ? t("is added") : to == null ? t("is left out") : t("is different"));
}

export function changeList(changes, more = 0, nameOfFile = () => null) {
  const row = (change) => h("li", {}, h("span.what", {}, titleOf(change)), h("span.how", {}, howOf(change, nameOfFile)));
  return h("ul.recipe-changes", {}, changes.map(row), more > 0 && h("li", {}, t("and {n} more", { n: number(more) })));
}
