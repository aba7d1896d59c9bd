// The items on the belt and the latest cards, kept whichever page is open.

import { live } from "./live.js";

const CARDS = 8;
const GLIDE_MS = 400; // the belt is never guessed further ahead than this

export const onBelt = new Map(); // by number, in the order of birth
export const cards = new Map();
let anchor = { mm: 0, ms: 0, speed: 0 };

export function travelMm(nowMs = performance.now()) {
  return anchor.mm + anchor.speed * Math.min(nowMs - anchor.ms, GLIDE_MS);
}

export const moving = (nowMs) => anchor.speed > 0 && nowMs - anchor.ms < GLIDE_MS;

live.addEventListener("message", ({ detail: message }) => {
  const nowMs = performance.now();
  if (message.layout) [onBelt, cards].forEach((each) => each.clear());
  // Messages come unevenly, so a small difference is taken up bit by bit.
  const error = message.belt_mm - travelMm(nowMs);
  const smooth = !message.layout && Math.abs(error) < 150 * message.speed_m_s;
  anchor = { mm: message.belt_mm - (smooth ? 0.9 * error : 0), ms: nowMs, speed: message.speed_m_s };
  for (const born of message.born) if (!onBelt.has(born.item)) onBelt.set(born.item, born);
  for (const { item, exit, reason } of [...message.decided, ...message.ended]) {
    Object.assign(onBelt.get(item) ?? {}, { exit, reason, decided: true });
  }
  for (const [number, item] of onBelt) {
    const at = message.belt_mm - item.lead_mm;
    if (at > live.layout.end_mm + 200 || at < -200) onBelt.delete(number);
  }
  for (const card of message.latest) cards.set(card.item, card);
  for (const number of [...cards.keys()].slice(0, -CARDS)) cards.delete(number);
});
