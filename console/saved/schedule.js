// A monitor's schedule as fields and as words. Whatever does not fit them is shown and typed as it is.

import { SelectField, TextField } from "../ui/fields.js";
import { html, useState } from "../ui/view.js";

const DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/** @type {Record<string, string>} The last field of cron. */
const DAY_CHOICES = {
  "*": "Every day",
  "1-5": "Monday to Friday",
  ...Object.fromEntries(DAYS.map((day, number) => [number, `Every ${day}`])),
};
const INTERVALS = ["5 minutes", "15 minutes", "1 hour", "6 hours"];
const TIME_OF_DAY = /^([1-5]?\d) (1?\d|2[0-3]) \* \* (\*|1-5|[0-6])$/;

/** @param {string} schedule */
function timeOfDay(schedule) {
  const [, minute, hour, days] = TIME_OF_DAY.exec(schedule) ?? [];
  return days ? { days, time: `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` } : null;
}

/** @param {string} schedule */
export function describeSchedule(schedule) {
  const at = timeOfDay(schedule);
  if (at) return `${DAY_CHOICES[at.days]} at ${at.time}`;
  return /^\d+ ?[a-z]/i.test(schedule) ? `Every ${schedule.replace(/^1 (\w+)$/, "$1")}` : schedule;
}

/** @param {{value: string, onValue: (schedule: string) => void}} props */
export function ScheduleFields({ value, onValue }) {
  const at = timeOfDay(value);
  const [isTyped, setTyped] = useState(!at && !INTERVALS.includes(value));
  const setTime = (/** @type {string} */ days, /** @type {string} */ time) => {
    const [hour, minute] = time.split(":").map(Number);
    if (time) onValue(`${minute} ${hour} * * ${days}`);
  };
  const choose = (/** @type {string} */ choice) => {
    setTyped(choice === "typed");
    if (INTERVALS.includes(choice)) onValue(choice);
    else if (choice !== "typed") setTime(choice, at?.time ?? "02:00");
  };
  const choices = [
    ...INTERVALS.map((interval) => [interval, describeSchedule(interval)]),
    ...["*", "1-5", "1", "2", "3", "4", "5", "6", "0"].map((days) => [days, DAY_CHOICES[days]]),
    ["typed", "Another interval, or cron…"],
  ];
  const typed = html`<${TextField} label="Interval or cron" required help="Such as 90 seconds, or 0 2 1 * *" value=${value} onValue=${onValue} />`;
  const time =
    at &&
    html`<${TextField} label="At" type="time" required value=${at.time} onValue=${(/** @type {string} */ to) => setTime(at.days, to)} />`;
  return html`
    <${SelectField} label="Schedule" choices=${choices} value=${isTyped ? "typed" : (at?.days ?? value)} onValue=${choose} />
    ${isTyped ? typed : time}
  `;
}
