// A rule's histogram, and below it the slider that moves one of its limits.

import { button } from "../controls.js";
import { h, redraw, setText } from "../dom.js";
import { lookOf } from "../verdicts.js";
import { t } from "../words.js";
import { draft } from "./recipe-draft.js";
import { exact, sureness } from "./recipe-words.js";

const TOLERANCE = 1e-6; // of a step

const along = (axis, value) => `${(100 * (value - axis.low)) / (axis.high - axis.low)}%`;

function bars(chart, axis) {
  const { exits, failsafe } = draft.sheet;
  const colours = [...exits.map((exit) => lookOf(exit, false, exits)), lookOf(failsafe, true, exits)];
  const totals = chart.bars.map((counts) => counts.reduce((sum, count) => sum + count));
  const [most, width] = [Math.max(...totals), (chart.high - chart.low) / totals.length];
  if (!most) return h("p.empty", {}, t("No items to show yet."));
  return chart.bars.map((counts, at) => {
    const left = along(axis, chart.low + at * width);
    const style = { left, width: along(axis, axis.low + width), height: `${(100 * totals[at]) / most}%` };
    const parts = counts.map((count, n) => count > 0 && h("i", { style: { flex: count, background: colours[n].colour } }));
    return totals[at] > 0 && h(".column", { style }, parts);
  });
}

function ticks({ low, high, tick }, label) {
  const [first, last] = [Math.ceil(low / tick - TOLERANCE), Math.floor(high / tick + TOLERANCE)];
  const values = Array.from({ length: last - first + 1 }, (_, n) => (first + n) * tick + 0);
  return values.map((value) => h("span", { style: { left: along({ low, high }, value) } }, label(value)));
}

/** `limits` are the settings, in rising order; `chosen()` gives the one that the slider moves. */
export function limitChart(rule, limits, chosen) {
  let chart = null;
  let held = null; // the axis stays as it is under a finger
  const [columns, lines, scale, reset] = [".columns.live", ".limits", ".ticks", ".reset"].map((each) => h(each));
  const slider = h("input", { type: "range", "aria-label": t("Limit"), disabled: true });
  const reading = h("b");
  const sure = rule.classes.length > 0;
  const label = (value) => (sure ? sureness(value) : exact(value, rule.unit, chart?.digits));

  function neighbours() {
    const at = limits.indexOf(chosen());
    const [below, above] = [limits[at - 1], limits[at + 1]].map((each) => each && draft.value(each));
    return [below ?? -Infinity, above ?? Infinity];
  }

  /** To that many steps, or as near as it can come without reaching the next limit. */
  function move(steps) {
    const { step, digits } = held ?? chart;
    const [below, above] = neighbours().map((each) => each / step);
    const least = sure ? 0 : Math.floor(below + TOLERANCE) + 1;
    const most = sure ? Math.round(1 / step) : Math.ceil(above - TOLERANCE) - 1;
    const value = Number((step * Math.min(Math.max(steps, least), most)).toFixed(digits)) + 0;
    if (least <= most) draft.set([chosen(), value]);
    else update();
  }

  function nudge(way) {
    if (!chart) return;
    const steps = (way * draft.value(chosen())) / chart.step;
    move(way * (Math.floor(steps + TOLERANCE) + 1));
  }

  function resetButton([moved, was]) {
    const [below, above] = neighbours();
    const options = { icon: "undo", kind: "quiet", disabled: !(below < was && was < above) };
    return moved && button(t("Was {value}", { value: label(was) }), () => draft.set([chosen(), was]), options);
  }

  function update(next = chart) {
    chart = next;
    const [axis, setting] = [held ?? chart, chosen()];
    if (setting) setText(reading, label(draft.value(setting)));
    if (setting) redraw(reset, [draft.moved(setting), draft.was(setting), neighbours(), chart?.digits], resetButton);
    slider.disabled = !axis;
    redraw(columns, chart && [chart, axis.low, axis.high], () => chart && bars(chart, axis));
    if (!axis) return;
    const tickLabel = (value) => (sure ? sureness(value) : exact(Number(value.toFixed(axis.digits))));
    redraw(scale, [axis.low, axis.high], () => ticks(axis, tickLabel));
    const marks = limits.map((each) => [along(axis, draft.value(each)), each === setting ? "chosen" : ""]);
    if (setting && draft.moved(setting)) marks.unshift([along(axis, draft.was(setting)), "was"]);
    redraw(lines, marks, () => marks.map(([left, kind]) => h(`i.${kind}`, { style: { left } })));
    if (!setting) return;
    Object.assign(slider, { min: axis.low, max: axis.high, step: axis.step });
    slider.value = draft.value(setting);
    slider.ariaValueText = reading.textContent;
  }

  slider.addEventListener("input", () => move(Math.round(slider.valueAsNumber / slider.step)));
  slider.addEventListener("pointerdown", () => (held = chart));
  for (const ending of ["pointerup", "pointercancel", "change", "blur"]) {
    slider.addEventListener(ending, () => {
      held = null;
      update();
    });
  }
  const controls = limits.length > 0 && [
    button(null, () => nudge(-1), { icon: "minus", name: t("Lower") }),
    slider,
    button(null, () => nudge(1), { icon: "plus", name: t("Raise") }),
    h(".reading", {}, reading, reset),
  ];
  return { element: h(".chart", {}, h(".plot", {}, columns, lines), scale, controls), update };
}
