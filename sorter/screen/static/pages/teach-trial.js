// Steps 4 and 5: where the model on trial differs from the line's; the swap, and the way back.

import { post } from "../api.js";
import { actions, button, dialog, toast } from "../controls.js";
import { fill, h, redraw, setText } from "../dom.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { exitMark, exitName } from "../verdicts.js";
import { number, percent, t } from "../words.js";
import { explained } from "./recipe-choose.js";
import { draft } from "./recipe-draft.js";
import { changeList } from "./recipe-words.js";
import { gallery } from "./review-gallery.js";
import { ENGINEER, advice, caution, forgetting, modelName } from "./teach-words.js";

const LIVE = { ...ENGINEER, live: true };
const MOVES_SHOWN = 3;
const FEW_COMPARED = 100;
const LOOKS = 3; // for new pictures, which are stored a moment after their items are counted

const movedOf = (trial) => trial.moved.reduce((sum, each) => sum + each.items, 0);
const noTrial = () => advice(t("No model is on trial"), t("Choose one in step 3. It then judges each item too, but has no say in where it goes."));

function trialName({ trial, models, recipe }) {
  const inUse = recipe.models.map((each) => each.file);
  return Object.values(trial.files).map((file) => !inUse.includes(file) && modelName(file, models)).find(Boolean) ?? trial.name;
}

/** `send` is tried when the primary button is pressed. */
function decide(page, title, content, yes, send, done) {
  const draw = (close) => {
    const act = async () => {
      const changed = await explained(send()).finally(() => (close(), page.refresh().catch(() => {})));
      if (changed) toast(done);
    };
    return [content, actions(button(t("Cancel"), () => close()), button(yes, act, { ...LIVE, kind: "primary" }))];
  };
  return dialog(title, draw, "teach-confirm");
}

function move({ from, to, items }) {
  const end = (exit) => [live.layout && exitMark(exit), h("span.clip", {}, exitName(exit))];
  return h("li", {}, h("b", {}, number(items)), end(from), icon("bypass"), end(to));
}

function rightText({ labelled, shadow_right, live_right }) {
  const counts = { n: number(labelled), tried: number(shadow_right), line: number(live_right) };
  return t("Of {n} labelled, it is right on {tried}, and the line on {line}.", counts);
}

export function trialStep(page, signal) {
  const whole = h(".trying");
  const [name, compared, moved, moves, cautions] = [h("h2.clip"), h("b"), h("b"), h("ul.moves"), h(".stack.cautions")];
  const right = h("p.note");
  let cards = null;

  function draw(shadow) {
    if (!shadow) return noTrial();
    const stop = () => post("/api/teaching/shadow/stop", { shadow }).then(page.refresh);
    const note = h("p.note", {}, t("These would go elsewhere. Label them, and the next training learns from them."));
    cards = gallery(signal, { rows: 1, note, nothing: () => t("No item would have gone elsewhere so far.") });
    queueMicrotask(() => cards.show({ shadow })); // once it has its width
    const figures = [[t("Items compared"), compared], [t("Would go elsewhere"), moved]].map(([title, value]) => h(".amount", {}, h("small", {}, title), value));
    const head = h(".row", {}, h(".grow", {}, name, right), button(t("Stop the trial"), stop, LIVE));
    return [h(".panel.tally", {}, head, h(".row", {}, figures, moves)), cautions, cards];
  }

  fill(page.body, whole);
  let [seen, looks] = [null, LOOKS];
  return (known, status) => {
    const { trial } = known;
    redraw(whole, trial?.id, draw);
    if (!trial) return;
    setText(name, t("{name} is on trial", { name: trialName(known) }));
    setText(compared, number(trial.compared));
    setText(moved, percent(movedOf(trial), trial.compared));
    redraw(moves, trial.moved.slice(0, MOVES_SHOWN), (some) => some.map(move));
    const unfair = !!status?.shadow?.warnings.length;
    redraw(cautions, unfair, () => unfair && caution(t("It gets other pictures now than it would in use, so it may then judge otherwise.")));
    setText(right, trial.right.map(rightText).join(" "));
    if (known === seen) return;
    if (seen?.trial && movedOf(seen.trial) !== movedOf(trial)) looks = LOOKS;
    if (looks-- > 0) cards.fillUp();
    seen = known;
  };
}

export function useStep(page) {
  const [next, now, figures] = [h(".panel.stack.next"), h(".panel.stack.now"), h("p")];
  let known = null;

  const warnings = (trial) => [
    forgetting(trial.forgets),
    trial.outdated && caution(t("The recipe has changed since this trial began, and that change would be undone. To keep it, try the model again in step 3.")),
  ];

  function swap() {
    const { trial, recipe } = known;
    const content = [
      h("p", {}, t("From the next item on, {name} decides where items go. The belt keeps running.", { name: trialName(known) })),
      warnings(trial),
      trial.compared < FEW_COMPARED && caution(t("Only {n} items have been compared so far.", { n: trial.compared })),
    ];
    const send = () => post("/api/teaching/shadow/swap", { shadow: trial.id, based_on: recipe.id });
    return decide(page, t("Use the new model?"), content, t("Use it now"), send, t("The new model is sorting now."));
  }

  async function rollBack() {
    await draft.load();
    const { id, earlier } = draft.latest;
    if (!earlier) return toast(t("There is nothing earlier to go back to."));
    const changes = changeList(earlier.changes ?? [], earlier.more_changes, (file) => modelName(file, known.models) ?? t("Not trained here"));
    const content = [h("p", {}, t("This undoes the last change of model or recipe:")), changes];
    const send = () => post("/api/recipe/undo", { based_on: id, to: earlier.id });
    return decide(page, t("Go back?"), content, t("Go back now"), send, t("Undone. The line sorts as it did before."));
  }

  function drawNext(trial) {
    if (!trial) return [h("h2", {}, t("No model is on trial")), h("p", {}, t("Try one beside the line first, in step 3."))];
    const use = button(t("Use the new model"), swap, { ...LIVE, kind: "primary.large", icon: "check" });
    return [h("h2", {}, t("{name} is on trial", trial)), figures, h(".scroll.stack.grow", {}, warnings(trial)), use];
  }

  function drawNow(rows) {
    const row = ([name, model]) => h("tr", {}, h("td", {}, h("b.clip", {}, name)), h("td.number", {}, model ?? t("Not trained here")));
    return [
      h("h2", {}, t("In use")),
      h(".scroll.grow", {}, h("table", {}, rows.map(row))),
      h("p.note", {}, t("If the new model sorts worse, go back to the one before.")),
      button(t("Go back"), rollBack, { ...LIVE, kind: "large", icon: "undo" }),
    ];
  }

  fill(page.body, next, now);
  return (latest) => {
    const { trial, recipe, models } = (known = latest);
    redraw(next, trial && { name: trialName(known), forgets: trial.forgets, outdated: trial.outdated }, drawNext);
    redraw(now, (recipe?.models ?? []).map((each) => [each.name, modelName(each.file, models)]), drawNow);
    if (trial) setText(figures, t("Of {n} items compared, {moved} would have gone elsewhere.", { n: number(trial.compared), moved: number(movedOf(trial)) }));
  };
}
