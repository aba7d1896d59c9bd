// Step 2: what to train on, and how the training is going.

import { post } from "../api.js";
import { actions, button, dialog } from "../controls.js";
import { fill, h, redraw, setText } from "../dom.js";
import { icon } from "../icons.js";
import { duration, number, t } from "../words.js";
import { ENGINEER, advice, caution, forgetting, listed } from "./teach-words.js";

const STAGES_SHOWN = 5;

const choice = { model: null, quick: false, flipped: new Set() }; // it outlasts a visit to another page

/** The labels that this model could learn, each with whether it is to. */
function labelsFor(model, { recipe, labels, least }) {
  const others = recipe.models.flatMap((each) => (each === model ? [] : each.classes));
  const fitting = labels.filter((each) => model.classes.includes(each.label) || each.number === !model.classes.length);
  return fitting.map(({ label, items, batches }) => {
    const enough = !model.classes.length || items >= least.items;
    const usual = model.classes.includes(label) || !others.includes(label);
    return { label, items, batches, enough, on: enough && usual !== choice.flipped.has(label) };
  });
}

function lacking(model, taken, least) {
  if (model.classes.length) return taken.length < 2 && t("It takes two classes or more, with at least {n} items each.", { n: least.items });
  const batches = taken.reduce((sum, each) => sum + each.batches, 0);
  return (taken.length < 2 || batches < least.batches) && t("This model gives a number. It takes {n} batches or more, each labelled with its measured value.", { n: least.batches });
}

function failure({ why, detail }) {
  return h(`.panel.${why === "cancelled" ? "" : "warning"}.outcome`, { role: "alert" }, h("b", {}, t(`training.${why}`)), why === "failed" && h("p.note", {}, detail));
}

function progressPanel(page) {
  const [title, stages, amount, bar, time] = [h("h2"), h("ol.stages"), h("b"), h("i"), h("p.note")];
  const meter = h(".meter", { role: "progressbar" }, h(".bar", {}, bar), amount);
  const ask = (close) => [
    h("p", {}, t("What it has learnt so far is lost. The batches stay.")),
    actions(button(t("Keep training"), () => close()), button(t("Cancel the training"), () => close(true), { kind: "primary" })),
  ];
  const cancel = async () => {
    if (!(await dialog(t("Cancel the training?"), ask))) return;
    await post("/api/teaching/train/cancel").finally(page.refresh);
  };
  const note = h("p", {}, t("It uses only the time that sorting leaves, so it can take long on a busy line. You can leave this page."));
  const element = h(".panel.progress", {}, title, stages, meter, time, note, button(t("Cancel the training"), cancel, ENGINEER));
  const stage = (name, done) => h(`li.${done ? "" : "now"}`, {}, icon(done ? "check" : "wait"), t(`stage.${name}`));
  return Object.assign(element, {
    update({ model, stage: now, passed, done, of, seconds }) {
      setText(title, t("Training a new model for {name}", { name: model }));
      redraw(stages, [passed, now], () => [passed.slice(-STAGES_SHOWN).map((each) => stage(each, true)), stage(now, false)]);
      meter.style.visibility = of ? "" : "hidden"; // some stages cannot be counted
      bar.style.width = `${of ? (100 * done) / of : 0}%`;
      setText(amount, of ? t("{done} of {all}", { done: number(done), all: number(of) }) : "");
      setText(time, t("Running for {time}", { time: duration(seconds) }));
    },
  });
}

export function trainStep(page) {
  const [form, progress, cells] = [h(".training-form"), progressPanel(page), new Map()];
  let known = null;
  const set = (changed) => (Object.assign(choice, changed), update(known));

  function labelRow(model, { label, enough, on }) {
    const flip = () => (choice.flipped.delete(label) || choice.flipped.add(label), set({}));
    const isNew = model.classes.length > 0 && !model.classes.includes(label);
    cells.set(label, h("span.amount"));
    const remark = enough ? isNew && t("new class") : t("too few");
    return h(".label-row", {}, button(label, flip, { icon: on ? "check" : "minus", pressed: on, disabled: !enough }), h("small.grow", {}, remark), cells.get(label));
  }

  function drawForm({ models, model, labels, outcome, least, quick }) {
    cells.clear();
    if (!known.recipe) return h("p.empty", {}, t("There is no contact with the line."));
    if (!model) return advice(t("This recipe has no model"), t("It sorts by size or colour alone, so there is nothing to replace. Batches that you collect are kept for the engineer."));
    const taken = labels.filter((each) => each.on);
    const names = taken.map((each) => each.label);
    const lacks = lacking(model, taken, least);
    const alone = model.classes.length ? taken.filter((each) => each.batches < 2).map((each) => each.label) : [];
    const start = () => post("/api/teaching/train", { model: model.name, labels: names, quick }).then(page.refresh);
    const which = (name) => button(name, () => set({ model: name, flipped: new Set() }), { pressed: name === model.name });
    const way = (title, value) => button(title, () => set({ quick: value }), { pressed: quick === value });
    const thorough = model.photos ? t("The better model. The first time, it needs the internet.") : t("Tries several methods, and keeps the best.");
    return [
      h(
        ".panel.stack",
        {},
        models.length > 1 && [h("h2", {}, t("Model to replace")), h(".ways", {}, models.map(which))],
        h("h2", {}, t("Learn from")),
        h(".scroll.label-rows", {}, labels.map((each) => labelRow(model, each)), !labels.length && h("p.empty", {}, t("Nothing has been collected for this model."))),
      ),
      h(
        ".panel.stack",
        {},
        h("h2", {}, t("How")),
        h(".ways", {}, way(t("Thorough"), false), way(t("Quick"), true)),
        h("p.note", {}, quick ? t("A simple model, which needs no internet.") : thorough),
        h(
          ".scroll.stack.grow",
          {},
          outcome && outcome.why !== "done" && failure(outcome),
          lacks ? caution(lacks) : forgetting(model.classes.filter((each) => !names.includes(each))),
          !lacks && alone.length > 0 && caution(t("There is only one batch of {names}. A second one gives a more honest score.", { names: listed(alone) })),
        ),
        button(t("Start training"), start, { ...ENGINEER, kind: "primary.large", icon: "teach", disabled: !!lacks }),
      ),
    ];
  }

  function update(latest) {
    known = latest;
    const { training, outcome, recipe, least } = known;
    [progress.hidden, form.hidden] = [!training, !!training];
    if (training) return progress.update(training);
    const models = recipe?.models ?? [];
    const model = models.find((each) => each.name === choice.model) ?? models.find((each) => each.classes.length) ?? models[0];
    const labels = model ? labelsFor(model, known) : [];
    const steady = labels.map((each) => ({ ...each, items: null }));
    redraw(form, { models: recipe && models.map((each) => each.name), model, labels: steady, outcome, least, quick: choice.quick }, drawForm);
    for (const each of labels) setText(cells.get(each.label), t("{n} items", { n: number(each.items) }));
  }

  fill(page.body, form, progress);
  return update;
}
