// The moving picture of the belt. Only the items are drawn anew, each as one small ready-made image.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { moving, onBelt, travelMm } from "../items.js";
import { live } from "../live.js";
import { exitMark, isDoubted, lookOf } from "../verdicts.js";
import { t } from "../words.js";

const FRAME_MS = 28; // every second frame at 60 Hz, which a panel with no graphics chip can keep up
const LEAD_IN = 0.03; // of the picture, before the eye
const BLOWN_PX = 2.5; // of its own size that an item travels while it is blown off

function sprite(size, { colour, sign }) {
  const canvas = new OffscreenCanvas(size, size);
  const pen = canvas.getContext("2d");
  pen.arc(size / 2, size / 2, size / 2 - 1, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: colour ?? "#fff", strokeStyle: colour ?? "#66717d", lineWidth: 1.5 });
  pen.fill();
  pen.stroke();
  Object.assign(pen, { fillStyle: "#fff", textAlign: "center", textBaseline: "middle" });
  pen.font = `bold ${size * (sign?.length > 1 ? 0.55 : 0.72)}px sans-serif`;
  pen.fillText(sign ?? "", size / 2, size * 0.54);
  return canvas;
}

export function belt(layout, signal) {
  const share = (mm) => LEAD_IN + ((1 - LEAD_IN) * mm) / layout.end_mm;
  const at = (kind, mm, ...children) => h(`.${kind}`, { style: { left: `${100 * share(mm)}%` } }, children);
  const canvas = h("canvas", { role: "img", "aria-label": t("The belt, with each item marked by its exit") });
  const places = [
    [0, "eye", t("Eye")],
    ...layout.stations.map((each) => [each.offset_mm, each.kind === "camera" ? "devices" : "reports", each.name]),
    [layout.commit_mm, "wait", t("Deadline")],
  ];
  const element = h(
    ".belt.live",
    { style: { "--lanes": layout.lanes } },
    h(".posts", {}, places.map(([mm, sign, name]) => at("post", mm, icon(sign), h("span", {}, name)))),
    h(".lanes", {}, places.map(([mm]) => at("rule", mm)), layout.jets.map((jet) => at("rule.jet", jet.offset_mm)), canvas),
    h(".posts.jets", {}, layout.jets.map((jet) => at("post", jet.offset_mm, exitMark(jet.name)))),
  );
  const pen = canvas.getContext("2d");
  const jets = new Map(layout.jets.map((jet) => [jet.name, jet.offset_mm]));
  let sprites = new Map();
  let [size, drawnMs, changed] = [0, 0, true];

  function spriteOf(item) {
    const look = item.decided ? lookOf(item.exit, isDoubted(item)) : {};
    if (!sprites.has(look.sign)) sprites.set(look.sign, sprite(size, look));
    return sprites.get(look.sign);
  }

  function draw(nowMs) {
    const [travel, laneHeight] = [travelMm(nowMs), canvas.height / layout.lanes];
    pen.clearRect(0, 0, canvas.width, canvas.height);
    for (const item of onBelt.values()) {
      const mm = travel - item.lead_mm - item.length_mm / 2;
      const x = share(mm) * canvas.width;
      const blown = Math.max(x - share(jets.get(item.exit) ?? Infinity) * canvas.width, 0) / (BLOWN_PX * size);
      if (blown >= 1) continue;
      pen.globalAlpha = 1 - blown;
      const y = (item.lane - 0.5 + blown / 2) * laneHeight;
      pen.drawImage(spriteOf(item), Math.round(x - size / 2), Math.round(y - size / 2));
    }
  }

  function frame(nowMs) {
    if (signal.aborted) return;
    requestAnimationFrame(frame);
    if (!size || !live.status || nowMs - drawnMs < FRAME_MS || !(changed || (moving(nowMs) && onBelt.size))) return;
    [drawnMs, changed] = [nowMs, false];
    draw(nowMs);
    element.dispatchEvent(new Event("drawn", { bubbles: true }));
  }

  const sizes = new ResizeObserver(() => {
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((each) => each * devicePixelRatio);
    // Larger than life, but not so that the items of a fully fed lane would hide each other.
    const pitchMm = (1000 * layout.speed_m_s * layout.lanes) / layout.rate_per_s;
    const most = [(0.9 * canvas.height) / layout.lanes, canvas.width / 24, (0.85 * pitchMm * canvas.width) / layout.end_mm];
    [size, sprites, changed] = [Math.max(Math.round(Math.min(...most)), 5), new Map(), true];
  });
  sizes.observe(canvas);
  signal.addEventListener("abort", () => sizes.disconnect());
  live.addEventListener("message", ({ detail }) => (changed ||= !!detail.layout || onBelt.size > 0 || detail.ended.length > 0), { signal });
  requestAnimationFrame(frame);
  return element;
}
