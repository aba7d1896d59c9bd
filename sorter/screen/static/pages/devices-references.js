// A device's dark and white references, and the steps of taking a new one.

import { post } from "../api.js";
import { actions, button, dialog } from "../controls.js";
import { h, redraw, setText } from "../dom.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { duration, t } from "../words.js";

// By a part of the daemon's own words, which are an engineer's.
const CAUSES = {
  "cannot be read": "unreadable",
  "it has no": "missing",
  "was taken with": "settings",
  "in the future": "clock",
  "is stale": "stale",
  "has drifted": "drifted",
  "a dark reference first": "dark_first",
  "is not dark": "not_dark",
  "is saturated": "saturated",
  "of full scale": "dim",
  "unlike the last": "unlike",
  "the light changed": "unsteady",
  "an item came by": "item",
  "did not run empty": "not_empty",
  "the line stopped": "interrupted",
  "readings came": "silent",
  "the device is down": "silent",
  "did not answer": "silent",
};

function inWords(why) {
  const found = Object.keys(CAUSES).find((part) => why.includes(part));
  return found ? t(`reference.${CAUSES[found]}`) : why;
}

function outcomeOf({ taken, refused }) {
  const line = (name, sign, text) => h(`.outcome.${sign}`, {}, icon(sign), h("p", {}, h("b", {}, name), " ", text));
  const all = [
    ...Object.entries(refused).map(([name, why]) => line(name, "warning", `${t("Not taken.")} ${inWords(why)}`)),
    ...taken.map((name) => line(name, "check", t("Taken."))),
  ];
  return h(".outcomes.scroll", { role: "status" }, all);
}

/** Nothing here starts the line again: only a person can tell that the tile has gone. */
async function take(shade, scope) {
  const own = new scope.constructor();
  const byHand = Object.values(live.status.devices).some((each) => each.references?.by_hand.includes(shade));
  const body = h(".stack");
  let [outcome, taking, placing, close] = [null, false, false, null];
  const begin = async () => {
    [outcome, taking] = [null, true];
    draw();
    try {
      outcome = await post("/api/references", { shade });
    } finally {
      taking = false;
      draw();
    }
  };
  const failed = () => Object.keys(outcome.refused).length > 0;
  const stageOf = (status) => {
    if (outcome || taking) return taking ? "taking" : "taken";
    if (!status) return "lost";
    const cleaning = status.wish === "clean";
    if (!byHand) return cleaning ? "cleaning" : "ready";
    if (status.wish !== "stop" && !(cleaning && !live.layout.shutter && !live.layout.tile)) return "stop";
    return status.in_flight ? "emptying" : "ready";
  };
  const steps = (stage) => {
    const at = { ready: 1, taking: 2, taken: 3 }[stage] ?? 0;
    const texts = [t("Stop the line, and let the last item leave."), t(`place.${shade}`), t("Take the reference."), t(`remove.${shade}`)];
    const done = (n) => icon(n === 2 && failed() ? "close" : "check");
    const step = (text, n) => h("li", { "aria-current": n === at && "step" }, h("i", {}, n < at ? done(n) : n + 1), text);
    return h("ol.steps", {}, texts.map(step));
  };
  const primary = (label, act) => button(label, act, { kind: "primary", live: true });
  const waiting = (text) => h("p.row", { role: "status" }, icon("wait"), text);
  const ends = {
    lost: () => waiting(t("There is no contact with the line.")),
    cleaning: () => waiting(t("Nothing moves while the line is being cleaned. Press Stop first.")),
    stop: () => actions(primary(t("Stop the line"), () => post("/api/mode", { wish: "stop" }))),
    emptying: () => waiting(t("Waiting for the last item to leave…")),
    ready: () => actions(primary(byHand ? t("It is in place: take it") : t("Take it now"), begin)),
    taking: () => waiting(t("Taking the reference…")),
    taken: () => [
      outcomeOf(outcome),
      actions(
        failed() && button(t("Try again"), () => ((outcome = null), draw())),
        button(byHand ? t("I have taken it away") : t("Close"), () => close(true), { kind: "primary" }),
      ),
    ],
  };
  const draw = () =>
    redraw(body, stageOf(live.status), (stage) => {
      placing ||= byHand && stage === "ready";
      return [byHand ? steps(stage) : h("p", {}, t(`automatic.${shade}`)), ends[stage]()];
    });
  own.onStatus(draw);
  const removed = await dialog(t(`new.${shade}`), (closing) => ((close = closing), body), "taking");
  own.end();
  if (!placing) return;
  await dialog(t("Before you start again"), (done) => [
    h("p", {}, removed ? t("Switch any belt on again. Then press Start.") : t(`remove.${shade}`)),
    actions(button(t("Close"), done, { kind: "primary" })),
  ]);
}

function row(shade, scope) {
  const [age, state, bar] = [h("span"), h(".health"), h("i")];
  const newOne = button(t("Take a new one"), () => take(shade, scope), { right: "operate", live: true, icon: "refresh" });
  const element = h(
    ".panel.reference",
    { "data-shade": shade },
    h("b", {}, t(`shade.${shade}`)),
    h(".live", {}, h(".row", {}, age, state), h(".bar", {}, bar)),
    newOne,
  );
  const update = ({ up, references: held }, nowS) => {
    const [takenS, mostS] = [held[`${shade}_s`], shade === "white" ? held.max_age_s : held.max_dark_age_s];
    const ageS = takenS && nowS - takenS;
    const due = held.due.includes(shade);
    const refused = !takenS || ageS > mostS || (due && !!held.problem?.includes(shade));
    const left = t("{time} left", { time: duration(mostS - ageS) });
    setText(age, takenS ? t("{time} old", { time: duration(ageS) }) : t("Never taken"));
    redraw(state, refused ? ["fault", t("Needed now")] : due ? ["warning", t("Due now")] : [null, left], ([sign, text]) => [sign && icon(sign), text]);
    bar.style.width = `${Math.min(Math.max((100 * ageS) / mostS, 0), 100)}%`;
    element.classList.toggle("fault", refused);
    element.classList.toggle("warning", due && !refused);
    newOne.disabled = !up;
  };
  return { element, update };
}

export function references(scope) {
  const [rows, problem] = [["dark", "white"].map((shade) => row(shade, scope)), h("p.advice")];
  const element = h(".references", { hidden: true }, problem, rows.map((each) => each.element));
  const update = (status, device) => {
    setText(problem, device?.references?.problem ? inWords(device.references.problem) : "");
    if (!status) return rows.forEach((each) => each.element.classList.remove("warning", "fault"));
    element.hidden = !device?.references;
    if (!element.hidden) for (const each of rows) each.update(device, status.time_ns / 1e9);
  };
  return { element, update };
}
