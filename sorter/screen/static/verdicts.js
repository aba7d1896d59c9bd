// How an exit and an item look, on every page. Each exit has a sign as well as a colour.

import { dialog } from "./controls.js";
import { h, svg } from "./dom.js";
import { live } from "./live.js";
import { figure, moment, number, t } from "./words.js";

// None is red or amber, which are for alarms; and green comes late, as a second exit is often for rejects.
const COLOURS = ["#1668b8", "#8445b5", "#0b7c7c", "#80611a", "#2f7d32", "#ad3a82", "#55711a", "#4a4fc0"];
const BELT_END = { colour: "#66717d", sign: "→" };
const FAILSAFE = { colour: "#14181d", sign: "!" };
const UNKNOWN = { colour: "#14181d", sign: "?" };

/** Whether it is not going where its grade sends it. */
export const isDoubted = (item) => !!item.reason && item.reason !== "overflow";

export function lookOf(exit, doubted = false, exits = live.layout?.exits ?? [], failsafe = live.layout?.failsafe) {
  const index = exits.indexOf(exit);
  if (index < 0) return UNKNOWN;
  if (doubted && exit === failsafe) return FAILSAFE;
  return index ? { colour: COLOURS[(index - 1) % COLOURS.length], sign: String(index) } : BELT_END;
}

export function exitName(exit) {
  if (exit == null) return t("Exit unknown");
  if (exit !== "end") return exit;
  return live.layout?.tracking === "bench" ? t("No result") : t("Belt end");
}

export function exitMark(exit, doubted = false, exits = undefined, failsafe = undefined) {
  const { colour, sign } = lookOf(exit, doubted, exits, failsafe);
  return h("span.mark", { style: { "--colour": colour }, title: exitName(exit) }, sign);
}

const sureness = (output) => `${number(100 * (output.confidence ?? 1))}%`;

export function outputText(name, output, units = live.status?.units ?? {}) {
  if (output.unknown) return t("unfamiliar");
  if (output.value != null) return `${figure(output.value)} ${Object.hasOwn(units, name) ? units[name] : ""}`.trim();
  return `${output.label} ${sureness(output)}`;
}

export function spectrumPicture({ nm, values }, labelled = false) {
  const low = Math.min(0, ...values);
  const span = Math.max(...values) - low || 1;
  const x = (at) => (100 * (nm[at] - nm[0])) / (nm.at(-1) - nm[0] || 1);
  const points = values.map((value, at) => `${x(at).toFixed(1)},${(98 - (94 * (value - low)) / span).toFixed(1)}`);
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": t("Spectrum") };
  return h(
    "figure.spectrum",
    {},
    svg("svg", frame, svg("polygon", { points: `0,100 ${points.join(" ")} 100,100` }), svg("polyline", { points: points.join(" ") })),
    labelled && h("figcaption", {}, [nm[0], nm.at(-1)].map((each) => h("span", {}, `${number(each)} nm`))),
  );
}

function pictures(item, all) {
  const some = (views) => Object.values(views ?? {}).slice(0, all ? undefined : 1);
  const photos = some(item.photos).map((src) => h("img", { src, alt: t("Photo"), draggable: "false" }));
  const spectra = some(item.spectra).map((each) => spectrumPicture(each, all));
  return h(".pictures", {}, photos, spectra, !photos.length && !spectra.length && h("p.empty", {}, t("No picture")));
}

function verdictLine(item) {
  const { exits, failsafe } = item.line ?? live.layout ?? {};
  const name = isDoubted(item) && item.exit === failsafe ? t("Fail-safe") : item.grade;
  return h(".verdict", {}, exitMark(item.exit, isDoubted(item), exits, failsafe), h("b", {}, name ?? exitName(item.exit)));
}

/** Where room is `tight`, a class stands for its model. */
function outputLines(item, tight = false) {
  return Object.entries(item.outputs).map(([name, output]) => {
    const classed = tight && output.value == null && !output.unknown;
    const parts = classed ? [output.label, sureness(output)] : [name, outputText(name, output, item.line?.units)];
    return h(`.output.${name === item.rule ? "deciding" : ""}`, {}, parts.map((part) => h("span", {}, part)));
  });
}

/** Two lines, of which one is always what decided. */
function grounds(item) {
  const lines = outputLines(item, true);
  const at = Object.keys(item.outputs).indexOf(item.rule);
  if (at === 0 || at === 1) return lines.slice(0, 2);
  return [lines[at] ?? h(".output.deciding", {}, h("span", {}, t("Rule")), h("span", {}, item.rule)), lines[0]];
}

/** `item` has an exit, grade, rule, reason, outputs, photos and spectra. */
export function itemCard(item, onclick = () => showItem(item)) {
  const why = item.reason ? h(".why", {}, t(`reason.${item.reason}`)) : grounds(item);
  return h("button.item", { type: "button", "data-item": item.item, onclick }, pictures(item), verdictLine(item), why);
}

export function itemDetail(item) {
  const facts = [
    [t("Time"), moment(item.time_ms * 1e6)],
    [t("Exit"), item.exit === item.grade ? null : exitName(item.exit)],
    [t("Grade"), item.reason ? item.grade : null], // else it is the heading
    [t("Decided by"), Object.hasOwn(item.outputs, item.rule) ? null : item.rule],
    [t("Lane"), (item.line ?? live.layout)?.lanes > 1 ? item.lane : null],
    [t("Length"), item.length_mm && `${number(item.length_mm)} mm`],
  ];
  return h(
    ".item-detail",
    {},
    pictures(item, true),
    h(
      ".about",
      {},
      verdictLine(item),
      item.reason && h("p.why", {}, t(`reason.${item.reason}`)),
      outputLines(item),
      facts.map(([name, value]) => value != null && h(".output", {}, h("span", {}, name), h("span", {}, value))),
    ),
  );
}

export function showItem(item) {
  return dialog(t("Item {n}", { n: item.item }), () => itemDetail(item), "wide");
}
