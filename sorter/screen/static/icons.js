import { svg } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 .01 0z";
const PATHS = {
  line: "M6 14h12a3 3 0 0 1 0 6H6a3 3 0 0 1 0-6zM7.5 6a2.5 2.5 0 1 0 .01 0zM16.5 6a2.5 2.5 0 1 0 .01 0z",
  alarms: "M4 17h16l-2-3v-4a6 6 0 0 0-12 0v4zM10 20.5h4",
  recipe: "M4 6h16M4 12h16M4 18h16M9 3.5v5M16 9.5v5M7 15.5v5",
  review: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  teach: "M2 9l10-5 10 5-10 5zM6 11.5V17c3 3 9 3 12 0v-5.5",
  devices: "M3 8h4l2-3h6l2 3h4v11H3zM12 9.5a3.5 3.5 0 1 0 .01 0z",
  reports: "M6 3h8l4 4v14H6zM9 17v-3M12 17v-6M15 17v-4",
  user: "M12 4a4 4 0 1 0 .01 0zM4 21a8 6 0 0 1 16 0",
  lock: "M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4",
  play: "M7 4l13 8-13 8z",
  stop: "M5 5h14v14H5z",
  pause: "M8 5v14M16 5v14",
  wait: `${RING}M12 7v5l3 3`,
  check: "M4 12l6 6L20 6",
  close: "M5 5l14 14M19 5L5 19",
  warning: "M12 3l10 18H2zM12 10v5M12 18v.01",
  fault: "M8 2h8l6 6v8l-6 6H8l-6-6V8zM12 7v6M12 17v.01",
  lost: `${RING}M5.6 5.6l12.8 12.8`,
  bypass: "M3 12h17M14 6l6 6-6 6",
  more: "M5 12h.01M12 12h.01M19 12h.01",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  undo: "M8 5L3 10l5 5M3 10h12a5 5 0 0 1 0 10h-4",
  refresh: "M20 4v6h-6M20 10a8.2 8.2 0 1 0 0 5",
  download: "M12 3v13M6 10l6 6 6-6M4 21h16",
  tag: "M3 3h9l9 9-9 9-9-9zM8 8h.01",
  eye: "M2 12c5-9 15-9 20 0-5 9-15 9-20 0zM12 9a3 3 0 1 0 .01 0z",
  air: "M3 8h11a3 3 0 1 0-3-3M3 12h16a3 3 0 1 1-3 3M3 16h7",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
};

export function icon(name) {
  const attributes = { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
