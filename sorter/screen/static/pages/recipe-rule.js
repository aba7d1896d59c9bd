// One rule: its ranges or classes with their grades, and its limits.

import { button, dialog } from "../controls.js";
import { h, redraw } from "../dom.js";
import { exitName } from "../verdicts.js";
import { number, t } from "../words.js";
import { limitChart } from "./recipe-chart.js";
import { draft } from "./recipe-draft.js";
import { exact, gradeMark, gradeName } from "./recipe-words.js";

/** A large choice in a dialog, or a setting that opens one. */
export function tile(attributes, mark, name, about) {
  const text = h("span.text", {}, h("b", {}, name), about && h("small", {}, about));
  return h("button.recipe-tile", { type: "button", ...attributes }, mark, text);
}

function chooseGrade(setting, title) {
  const grades = [...draft.sheet.grades, ...(["doubtful", "unknown"].includes(setting[0]) ? [null] : [])];
  return dialog(title, (close) => {
    const choice = (grade) => {
      const onclick = () => close(draft.set([setting, grade]));
      const exit = grade == null ? draft.sheet.failsafe : draft.value(["exit", grade]);
      const pressed = String(grade === draft.value(setting));
      return tile({ onclick, "aria-pressed": pressed }, gradeMark(grade), gradeName(grade), exitName(exit));
    };
    return h(".recipe-tiles", {}, grades.map(choice));
  });
}

function graded(setting, title, count = null) {
  const grade = draft.value(setting);
  const attributes = { type: "button", onclick: () => chooseGrade(setting, title), "data-what": setting[0] };
  return h(
    `button.graded.${draft.moved(setting) ? "moved" : ""}`,
    attributes,
    h("span.case", {}, h("span.clip", {}, title), count),
    h("span.grade", {}, gradeMark(grade), h("b.clip", {}, gradeName(grade))),
  );
}

function rangeOf(rule, edges, at) {
  const [low, high] = [edges[at - 1], edges[at]].map((each) => each && exact(draft.value(each)));
  if (low && high) return t("{low} to {high}", { low, high });
  if (high) return rule.edges[at] === "below" ? t("Below {high}", { high }) : t("Up to {high}", { high });
  if (low) return rule.edges[at - 1] === "below" ? t("From {low}", { low }) : t("Above {low}", { low });
  return t("Any value");
}

function hint(rule) {
  const [source, share] = rule.looks_at;
  if (rule.has_confidence) return t("How sure the model must be");
  if (share) return t("Share of {name} in each item", { name: share });
  const what = source === rule.name || !source.includes("_") ? rule.name : source.split(".").at(-1).split("_")[0];
  return rule.unit ? t("{name}, in {unit}", { name: what, unit: rule.unit }) : what;
}

export function ruleView(rule) {
  const { name } = rule;
  const edges = rule.edges.map((_, at) => ["edge", name, at + 1]);
  const limits = rule.has_confidence ? [["min_confidence", name]] : edges;
  const charted = !rule.classes.length || rule.has_confidence;
  let chosen = limits[0];
  let shown = null;
  const chart = limitChart(rule, limits, () => chosen);
  const cases = h(rule.classes.length ? ".cases.classes" : ".cases.ranges");
  const others = h(".cases.others");
  const counts = rule.classes.map(() => h("span.count.live"));

  function edgeButton(edge) {
    const pick = () => {
      chosen = edge;
      update();
    };
    const element = button(exact(draft.value(edge), "", shown?.chart.digits), pick, { pressed: edge === chosen, kind: "edge" });
    element.classList.toggle("moved", draft.moved(edge));
    return element;
  }

  function drawCases() {
    if (rule.classes.length) return rule.classes.map((label, at) => graded(["class", name, label], label, counts[at]));
    const band = (at) => graded(["band", name, at + 1], rangeOf(rule, edges, at));
    return [band(0), edges.map((edge, at) => [edgeButton(edge), band(at + 1)])];
  }

  const drawOthers = () => [
    rule.has_confidence && graded(["doubtful", name], t("Not sure enough")),
    rule.flags_unknown && graded(["unknown", name], t("Unfamiliar")),
  ];

  function update(preview = shown) {
    shown = preview?.rule === name ? preview : null;
    const { edit } = draft;
    const placed = edit.filter((each) => each.what !== "min_confidence");
    redraw(cases, [placed, chosen, shown?.chart.digits], drawCases);
    redraw(others, placed.filter((each) => each.what !== "edge"), drawOthers);
    counts.forEach((each, at) => redraw(each, shown?.classes[at], (count) => h("span", {}, number(count))));
    if (charted) chart.update(shown?.chart ?? null);
  }

  const title = charted && h("h3", {}, hint(rule));
  const heading = h(".heading", {}, title, others);
  const parts = rule.classes.length ? [cases, heading] : [heading, cases];
  return { element: h(".rule-view", {}, parts, charted && chart.element), update };
}
