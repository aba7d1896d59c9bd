// How alarms, changes and the people behind them are put into words.

import { exitName } from "../verdicts.js";
import { number, t } from "../words.js";

const OF_AN_EXIT = ["bin_full", "bin_overflowing", "unconfirmed"];
const OF_ONE_PART = ["inference_down", "journal_down"]; // whose subject says nothing more

export function alarmTitle({ alarm, subject }) {
  const title = t(`alarm.${alarm}`);
  if (!subject || OF_ONE_PART.includes(alarm)) return title;
  return `${title} · ${OF_AN_EXIT.includes(alarm) ? exitName(subject) : subject}`;
}

/** The journal puts the PC's account after a name, which only the details show. */
export function person(who) {
  const name = who.replace(/ \([^()]*\)$/, "");
  return name === "panel" ? t("the panel") : name;
}

function variantOf({ kind, subject, facts, count }) {
  if (count > 1) return "many";
  if (kind.startsWith("lot-")) return facts.batch ? "batch" : { teach: "batch", sample: "batch", test: "batch" }[facts.kind] ?? facts.kind;
  if (kind.endsWith("label")) return facts.dropped ? "dropped" : !facts.label && "withdrawn";
  if (kind === "shift-test") return !facts.passed && "failed";
  if (kind === "reference" && facts.taken === 0) return "refused";
  if (kind === "recipe") return facts.from === facts.to && facts.changes > 0 && "edited";
  return kind === "train-end" ? facts.why : subject;
}

/** A kind that has no words here, or lacks a fact that they need, is told as reports tell it. */
export function changeText(change) {
  const { kind, subject, facts, count } = change;
  const values = { ...facts, subject, count: number(count) };
  if (kind === "acknowledge") values.alarm = alarmTitle({ alarm: subject, subject: facts.subject });
  for (const key of [`change.${kind}.${variantOf(change)}`, `change.${kind}`]) {
    const needs = [...t(key).matchAll(/\{(\w+)\}/g)].map((each) => each[1]);
    if (t(key) !== key && needs.every((name) => Object.hasOwn(values, name))) return t(key, values);
  }
  return t("Another change: {what}", change);
}
