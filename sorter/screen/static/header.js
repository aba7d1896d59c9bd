// What is on show above every page: the state, the lot, start and stop, and the worst alarm.

import { post } from "./api.js";
import { button, dialog } from "./controls.js";
import { h, redraw } from "./dom.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { isBatch, lotDialog } from "./lots.js";
import { alarmTitle } from "./pages/alarms-words.js";
import { t } from "./words.js";

const OPERATE = { right: "operate", live: true };
const LOOKS = {
  sorting: ["play", "normal"],
  degraded: ["warning", "warning"],
  bypass: ["bypass", "warning"],
  fault: ["fault", "fault"],
  ready: ["pause", "idle"],
  cleaning: ["pause", "idle"],
  connecting: ["wait", "idle"],
  right: ["lock", "idle"],
};

const wish = (wanted) => post("/api/mode", { wish: wanted });

function stateOf({ mode, why, line, simulated }) {
  const [sign, level] = mode ? (LOOKS[mode] ?? ["wait", "idle"]) : (LOOKS[why] ?? ["lost", "fault"]);
  const title = mode ? t(`mode.${mode}`) : t(`lost.${why}`);
  const about = [simulated && t("simulated"), line].filter(Boolean).join(" · ");
  return h(`.state.${level}`, { role: "status", "data-mode": mode ?? "lost" }, icon(sign), h("", {}, h("b", {}, title), h("small", {}, about)));
}

function modes() {
  return dialog(t("Other modes"), (close) =>
    ["stop", "clean", "bypass"].map((each) => {
      const choose = () => wish(each).then(() => close());
      const pressed = live.status?.wish === each;
      return h(".choice", {}, button(t(`wish.${each}`), choose, { ...OPERATE, pressed }), h("p", {}, t(`wish.${each}.means`)));
    }),
  );
}

// Two buttons that never change places: a second touch must not undo the first.
function runButtons(wished) {
  return [
    button(t("Start"), () => wish("start"), { ...OPERATE, icon: "play", kind: "run", pressed: wished === "start" }),
    // Tried even with no contact: a request may get through where the feed does not.
    button(t("Stop"), () => wish("stop"), { right: "operate", icon: "stop", kind: "run.stop", pressed: wished === "stop" }),
    button(null, modes, { ...OPERATE, icon: "more", kind: "run", name: t("Other modes") }),
  ];
}

function fact(label, value, onclick, id) {
  return h("button.fact", { type: "button", onclick, id }, h("small", {}, label), h(`b.${value.length > 11 ? "long" : ""}`, {}, value));
}

function facts({ lot, recipe }) {
  if (!recipe) return null;
  return [
    fact(lot && isBatch(lot) ? t("Batch") : t("Lot"), lot?.name ?? t("None open"), lotDialog, "lot"),
    fact(t("Recipe"), recipe, () => (location.hash = "recipe"), "in-force"),
  ];
}

/** Those that stop the feeder first, then those that nobody has seen, then the newest. */
export function byUrgency(alarms) {
  const rank = (each) => (each.cleared_ns ? 0 : 4 + 2 * each.stops_feeder) + !each.acknowledged_by;
  return alarms.toSorted((a, b) => rank(b) - rank(a) || b.since_ns - a.since_ns);
}

function banner({ why, alarms }) {
  if (why) return ["daemon", "screen", "full"].includes(why) && h(".banner.fault", { role: "alert" }, icon("lost"), h("span", {}, t(`lost.${why}.todo`)));
  const [first, ...others] = alarms;
  if (!first) return null;
  const level = first.stops_feeder ? "fault" : "warning";
  return h(
    `a.banner.${level}.${first.acknowledged_by ? "seen" : ""}`,
    { href: "#alarms", role: "alert" },
    icon(level),
    h("b", {}, alarmTitle(first)),
    h("span", {}, t(`alarm.${first.alarm}.todo`)),
    others.length > 0 && h("b", {}, `+${others.length}`),
  );
}

export function header() {
  const [state, about, run, strip] = [".state-place", ".facts", ".run-buttons", ".strip"].map((each) => h(each));
  const draw = () => {
    const { status, layout } = live;
    const why = status ? null : live.why;
    redraw(state, { mode: status?.mode, why, line: layout?.line, simulated: layout?.simulated }, stateOf);
    redraw(about, { lot: status?.lot, recipe: status?.recipe.name }, facts);
    redraw(run, status?.wish, runButtons);
    redraw(strip, { why, alarms: byUrgency(status?.alarms ?? []) }, banner);
  };
  live.addEventListener("status", draw);
  // A dialog makes all behind it deaf, but Stop must hear.
  addEventListener("click", ({ clientX: x, clientY: y, isTrusted }) => {
    const [stop, open] = [run.querySelector(".stop"), [...document.querySelectorAll("dialog[open]")]];
    const under = (element) => {
      const box = element.getBoundingClientRect();
      return x > box.left && x < box.right && y > box.top && y < box.bottom;
    };
    if (isTrusted && open.length && under(stop) && !open.some(under)) stop.click();
  }, { capture: true });
  draw();
  return [h("header.top", {}, state, about, run), strip];
}
