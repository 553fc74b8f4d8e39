// Form controls. Each shows `value`, calls `onValue` with the new one, and hands its other props to the element.

import { html, useId } from "./view.js";

/** @typedef {(string | [value: string, label: string])[]} Choices */
/** @typedef {{label: View, help?: View}} Labelled */
/** @typedef {{value: string, onValue: (value: string) => unknown}} Editable */

/**
 * A label and a line of help around any control.
 * @param {Labelled & {children: (attributes: {id: string, "aria-describedby"?: string}) => View}} props
 */
export function Field({ label, help, children }) {
  const id = useId();
  const helpId = help ? `${id}-help` : undefined;
  return html`<div class="field">
    <label for=${id}>${label}</label>
    ${children({ id, "aria-describedby": helpId })}
    ${help && html`<p id=${helpId} class="help">${help}</p>`}
  </div>`;
}

/** @param {Editable & {rows?: number}} props With `rows`, it takes several lines. */
export function Input({ value, onValue, ...attributes }) {
  const onInput = (/** @type {{target: HTMLInputElement}} */ { target }) => onValue(target.value);
  const tag = attributes.rows ? "textarea" : "input";
  return html`<${tag} autocomplete="off" spellcheck=${false} value=${value} onInput=${onInput} ...${attributes} />`;
}

/** @param {Editable & {choices: Choices}} props */
export function Select({ choices, value, onValue, ...attributes }) {
  const options = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  // A value that is no longer offered is still in force, so it stays in view.
  if (value && options.every(([offered]) => offered !== value)) options.push([value, value]);
  const onChange = (/** @type {{target: HTMLSelectElement}} */ { target }) => onValue(target.value);
  return html`<select value=${value} onChange=${onChange} ...${attributes}>
    ${options.map(([offered, label]) => html`<option value=${offered}>${label}</option>`)}
  </select>`;
}

/** @param {{value: boolean, onValue: (isTicked: boolean) => unknown}} props */
export function Checkbox({ value, onValue, ...attributes }) {
  const onChange = (/** @type {{target: HTMLInputElement}} */ { target }) => onValue(target.checked);
  return html`<input type="checkbox" checked=${value} onChange=${onChange} ...${attributes} />`;
}

/** @param {Labelled & Editable} props */
export function TextField({ label, help, ...props }) {
  const control = (/** @type {object} */ ids) => html`<${Input} ...${ids} ...${props} />`;
  return html`<${Field} label=${label} help=${help}>${control}<//>`;
}

/** @param {Labelled & Editable & {choices: Choices}} props */
export function SelectField({ label, help, ...props }) {
  const control = (/** @type {object} */ ids) => html`<${Select} ...${ids} ...${props} />`;
  return html`<${Field} label=${label} help=${help}>${control}<//>`;
}

/** @param {{label: View, value: boolean, onValue: (isTicked: boolean) => unknown}} props */
export function CheckField({ label, ...props }) {
  return html`<label class="choice"><${Checkbox} ...${props} /><span>${label}</span></label>`;
}

/**
 * A handler for `onKeyDown` by which Enter does `work`, and does not submit the form.
 * @param {() => unknown} work
 */
export function onEnter(work) {
  return (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    work();
  };
}
