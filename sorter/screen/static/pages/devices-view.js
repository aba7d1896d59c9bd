// What one device sees. A picture goes as soon as it cannot be vouched for.

import { get } from "../api.js";
import { fill, h, redraw, svg } from "../dom.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { duration, figure, number, t } from "../words.js";

const EVERY_MS = 350;
const GOOD_FOR_MS = 2000; // from when it was asked for
const SATURATED = 0.995;

function chart(title, xs, values, ends, ofFullScale, peak = 0) {
  const [low, high] = ofFullScale ? [0, 1] : [Math.min(0, ...values), Math.max(peak, ...values)];
  const x = (at) => (100 * (xs[at] - xs[0])) / (xs.at(-1) - xs[0] || 1);
  const y = (value) => 100 - (100 * (Math.max(value, low) - low)) / (high - low || 1);
  const points = values.map((value, at) => `${x(at).toFixed(2)},${y(value).toFixed(2)}`).join(" ");
  const marks = [high, (low + high) / 2, low].map((each) => (ofFullScale ? `${number(100 * each)}%` : figure(each)));
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title };
  const blinded = ofFullScale && Math.max(...values) >= SATURATED;
  return h(
    "figure.chart",
    {},
    h("figcaption", {}, title, blinded && h("b", {}, icon("warning"), t("Too bright"))),
    h(".marks", {}, marks.map((each) => h("span", {}, each))),
    svg("svg", frame, svg("polygon", { points: `0,100 ${points} 100,100` }), svg("path", { d: "M0 0h100M0 50h100" }), svg("polyline", { points })),
    h(".ends", {}, ends.map((each) => h("span", {}, each))),
  );
}

function charts({ nm, values, across, of_full_scale: ofFullScale }, peak) {
  const ends = [nm[0], (nm[0] + nm.at(-1)) / 2, nm.at(-1)].map((each) => `${number(each)} nm`);
  if (!across.length) return chart(ofFullScale ? t("Light at the sensor") : t("Spectrum"), nm, values, ends, ofFullScale, peak);
  return [
    chart(t("Light across the belt"), [...across.keys()], across, [t("Left"), t("Right")], ofFullScale),
    chart(t("Spectrum at the brightest place"), nm, values, ends, ofFullScale),
  ];
}

export function liveView(scope, chosen) {
  const [element, badge, photo] = [h(".view.live"), h(".age"), h("img", { alt: t("Live view"), draggable: "false" })];
  let [expiry, shownMs, peak] = [0, 0, 0];
  const show = (sight) => {
    const { state } = sight;
    element.dataset.state = state;
    const age = state === "last" && t("Last reading, {time} ago", { time: duration(sight.age_s) });
    redraw(badge, state === "live" || age, (text) => text && [icon(age ? "wait" : "play"), age || t("Live")]);
    peak = Math.max(0.99 * peak, ...(sight.values ?? [])); // or the bare belt would look as bright as an item
    if (!sight.jpeg) return fill(element, sight.values ? charts(sight, peak) : h("p.empty", {}, t(`sight.${state}`)));
    photo.src = `data:image/jpeg;base64,${sight.jpeg}`;
    if (!photo.isConnected) fill(element, photo);
  };
  const look = async () => {
    const [device, askedMs] = [chosen(), performance.now()];
    if (!device || !live.status || document.hidden) return;
    if (!Object.hasOwn(live.status.devices, device.name)) return show({ state: "recorded" });
    const sight = await get("/api/devices/view", { device: device.name });
    const leftMs = askedMs + GOOD_FOR_MS - performance.now();
    if (device !== chosen() || !live.status || askedMs < shownMs) return;
    shownMs = askedMs;
    show(leftMs > 0 ? sight : { state: "silent" });
    clearTimeout(expiry);
    expiry = setTimeout(() => show({ state: "silent" }), leftMs);
  };
  const forget = () => {
    clearTimeout(expiry);
    peak = 0;
    photo.removeAttribute("src"); // or it would show until the next one is decoded
    show({ state: "asking" });
  };
  forget();
  scope.onStatus((status) => status || forget());
  scope.every(EVERY_MS, look);
  return { element, badge, refresh: () => (forget(), look().catch(() => {})) };
}
