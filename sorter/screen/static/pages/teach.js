// Teaching, as five steps: collect, train, read the scores, try it beside the line, and use it.

import { get } from "../api.js";
import { button } from "../controls.js";
import { fill, h, redraw } from "../dom.js";
import { live } from "../live.js";
import { number, t } from "../words.js";
import { trouble } from "./listing.js";
import { collectStep } from "./teach-collect.js";
import { scoresStep } from "./teach-scores.js";
import { trainStep } from "./teach-train.js";
import { trialStep, useStep } from "./teach-trial.js";
import { modelName } from "./teach-words.js";

const EVERY_MS = 1000;
const STEPS = [collectStep, trainStep, scoresStep, trialStep, useStep];

let step = 0; // it outlasts a visit to another page

function headings({ labels, training, models, trial, recipe }) {
  const items = labels.reduce((sum, each) => sum + each.items, 0);
  const inUse = recipe?.models.map((each) => modelName(each.file, models)).find(Boolean);
  return [
    [t("Collect"), t("{n} items", { n: number(items) })],
    [t("Train"), training && t("Under way")],
    [t("See scores"), models[0] && modelName(models[0].file, models)],
    [t("Try it"), trial && live.status && t("Under way")],
    [t("Use it"), inUse],
  ];
}

export function open(root, scope) {
  const [bar, body] = [h(".steps"), h(".step")];
  let [known, update, own, asked] = [null, null, new AbortController(), 0];

  /** What each step is given. A step fills `body`, and returns what redraws it from `known`. */
  const page = {
    body,
    chosen: null, // the number of the model whose scores are shown
    go(to) {
      own.abort();
      own = new AbortController();
      [step, update, body.className] = [to, null, `step step-${to + 1}`];
      draw();
    },
    async refresh() {
      const turn = ++asked;
      const found = await Promise.all([get("/api/teaching"), get("/api/teaching/collected")]);
      if (turn !== asked || scope.signal.aborted) return;
      const was = known;
      known = Object.assign(...found);
      if (was?.training && known.outcome?.why === "done" && step === 1) {
        page.chosen = known.outcome.number;
        return page.go(2);
      }
      draw();
    },
  };

  function draw() {
    if (!known) return;
    const tab = ([title, about], at) =>
      button([h("b.numeral", {}, at + 1), h("", {}, h("b.clip", {}, title), about && h("small.clip", {}, about))], () => page.go(at), { pressed: at === step });
    redraw(bar, [step, headings(known)], ([, all]) => all.map(tab));
    update ??= STEPS[step](page, own.signal);
    update(known, live.status);
  }

  scope.signal.addEventListener("abort", () => own.abort());
  fill(root, bar, body);
  page.go(step);
  scope.onStatus(draw);
  scope.every(EVERY_MS, page.refresh, (error) => {
    own.abort();
    [known, update, own] = [null, null, new AbortController()];
    redraw(bar, null, () => null);
    fill(body, trouble(error));
  });
}
