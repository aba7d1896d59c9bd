// Step 3: each trained model's scores, and the start of its trial.

import { post } from "../api.js";
import { button, confirm, dialog } from "../controls.js";
import { fill, h, redraw } from "../dom.js";
import { live } from "../live.js";
import { exitMark } from "../verdicts.js";
import { figure, moment, number, t } from "../words.js";
import { explained } from "./recipe-choose.js";
import { ENGINEER, advice, caution, forgetting, listed } from "./teach-words.js";

// Rounded down, so that one which errs is never called perfect.
const share = (part) => `${number(Math.floor(100 * part + 1e-6))}%`;

function headline({ scores, classes, unit }) {
  if (!scores.rows) return caution(t("There were too few batches to test it, so nothing is known of how good it is."));
  const value = classes.length ? share : (each) => `${figure(each)}\u00a0${unit}`.trim();
  const told = classes.length ? t("right, of {n} items held back as a test", { n: number(scores.rows) }) : t("typical error, on {n} items held back as a test", { n: number(scores.rows) });
  const { low, high } = scores.interval ?? {};
  const range = scores.interval ? t("On more such product, expect {low} to {high}.", { low: value(low), high: value(high) }) : t("One batch was tested, so other product may score otherwise.");
  return h(".headline", {}, h("b", {}, value(classes.length ? scores.accuracy : scores.rmse)), h("", {}, h("p", {}, told), h("p.note", {}, range)));
}

function classRows({ scores, classes, labels }) {
  const row = (name, at) => {
    const counts = scores.confusion?.[at] ?? [];
    const all = counts.reduce((sum, each) => sum + each, 0);
    const worst = Math.max(0, ...counts.filter((_, other) => other !== at));
    const taken = classes[counts.findIndex((count, other) => other !== at && count === worst)];
    const learnt = t("{n} items", { n: number(Object.hasOwn(labels, name) ? labels[name] : 0) });
    return [
      h("", {}, h("b.clip", {}, name), h("small.clip", {}, learnt, worst > 0 && ` · ${t("mistaken for {name}", { name: taken })}`)),
      h(".bar", {}, h("i", { style: { width: `${all ? (100 * counts[at]) / all : 0}%` } })),
      h("b", {}, all ? t("{done} of {all}", { done: number(counts[at]), all: number(all) }) : t("not tested")),
    ];
  };
  return classes.length > 0 && h(".class-rows", {}, classes.map(row));
}

function caveats(taught, place) {
  const { scores, classes } = taught;
  const tested = (scores.confusion ?? []).map((counts) => counts.reduce((sum, each) => sum + each, 0));
  const untested = classes.filter((_, at) => tested[at] === 0);
  const commonest = Math.max(...tested) / scores.rows;
  const guessing = classes.length ? commonest < 0.9 && scores.accuracy <= commonest + 0.05 : (scores.r2 ?? 1) < 0.1;
  return [
    guessing && caution(t("That is hardly better than giving every item the same answer. Check the batches' labels.")),
    place ? forgetting(place.classes.filter((each) => !classes.includes(each))) : caution(t("The recipe in use has no such model.")),
    untested.length > 0 && caution(t("The test had no {names}, so the score says nothing of those.", { names: listed(untested) })),
    Object.entries(taught.caveats).map(([kind, names]) => caution(t(`caveat.${kind}`, { names: listed(names) }))),
    place?.corrected && caution(t("The laboratory correction belongs to the old model, and will be dropped.")),
  ];
}

function askGrade(name) {
  const draw = (close) => {
    const option = (grade) => button([exitMark(grade.exit), " ", grade.name], () => close(grade.name));
    return [h("p", {}, t("The recipe does not know {name} yet. Which grade do such items get?", { name })), h(".options.scroll", {}, (live.status?.grades ?? []).map(option))];
  };
  return dialog(t("A new class"), draw, "picking");
}

async function startTrial(page, taught, place, replacing) {
  if (replacing && !(await confirm(t("End the present trial?"), t("Only one model can be on trial at a time."), t("Try this one")))) return;
  const grades = [];
  for (const name of place.graded ? taught.classes.filter((each) => !place.classes.includes(each)) : []) {
    grades.push([name, await askGrade(name)]);
    if (grades.at(-1)[1] == null) return;
  }
  if (!(await explained(post("/api/teaching/shadow/start", { number: taught.number, grades: Object.fromEntries(grades) })))) return;
  await page.refresh();
  page.go(3);
}

export function scoresStep(page) {
  const both = h(".scored");
  let known = null;

  function draw({ models, recipe, tried, chosen }) {
    if (!models.length) return advice(t("No model has been trained yet"), t("Collect batches in step 1, and train in step 2."));
    const taught = models.find((each) => each.number === chosen) ?? models[0];
    const place = recipe?.models.find((each) => each.name === taught.model);
    const standing = ({ file }) => (recipe?.models.some((each) => each.file === file) ? t("In use") : tried?.includes(file) && t("On trial"));
    const entry = (each) => {
      const title = [t("Model {n}", { n: each.number }), standing(each)].filter(Boolean).join(" · ");
      const choose = () => ((page.chosen = each.number), update(known));
      return button([h("b.clip", {}, title), h("small.clip", {}, `${each.model} · ${moment(each.time_ns)}`)], choose, { pressed: each === taught });
    };
    const options = { ...ENGINEER, live: true, kind: "primary.large", icon: "eye", disabled: !place || place.file === taught.file };
    return [
      h(".scroll.models", {}, models.map(entry)),
      h(
        ".panel.stack",
        {},
        h(".scroll.stack.grow", {}, headline(taught), caveats(taught, place), classRows(taught)),
        h(".row", {}, h("p.note.grow", {}, t("A trial changes nothing in the sorting.")), button(t("Try it beside the line"), () => startTrial(page, taught, place, !!tried), options)),
      ),
    ];
  }

  function update(latest) {
    const { models, recipe, trial } = (known = latest);
    redraw(both, { models, recipe, tried: trial && Object.values(trial.files), chosen: page.chosen }, draw);
  }

  fill(page.body, both);
  return update;
}
