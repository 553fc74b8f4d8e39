// Modal dialogs. One is open for as long as it is drawn.

import { useAction } from "./action.js";
import { html, useId, useLayoutEffect, useRef, useState } from "./view.js";
import { Button, Problem, SqlPanel } from "./widgets.js";

/**
 * @param {object} props
 * @param {View} props.title
 * @param {() => unknown} props.onClose
 * @param {() => unknown} [props.onEscape] What the Escape key does, if it is not to close the dialog.
 * @param {string} [props.class] `wide` for more room.
 * @param {View} props.children
 */
export function Dialog({ title, onClose, onEscape = onClose, class: style, children }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const id = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    // Closing it hands the focus back to the control that opened it.
    return () => dialog?.close();
  }, []);
  const onCancel = (/** @type {Event} */ event) => {
    event.preventDefault();
    onEscape();
  };
  // One that closes because it is no longer drawn has not been closed by the user.
  const onClosed = (/** @type {{target: Element}} */ { target }) => target.isConnected && onClose();
  return html`<dialog ref=${element} class=${style} aria-labelledby=${id} onCancel=${onCancel} onClose=${onClosed}>
    <div class="stack"><h2 id=${id}>${title}</h2>${children}</div>
  </dialog>`;
}

/**
 * A form in a dialog. It closes once `onSubmit` has succeeded, and else shows the error and keeps what was typed.
 * @param {object} props
 * @param {View} props.title
 * @param {string} props.action The label of the button that submits it.
 * @param {string[]} [props.statements] The SQL that it runs, without secrets.
 * @param {() => Promise<unknown>} props.onSubmit
 * @param {() => unknown} props.onClose
 * @param {boolean} [props.isDangerous]
 * @param {View} [props.buttons] More buttons, such as "Test".
 * @param {View} [props.outcome] What came of pressing one of those.
 * @param {string} [props.class]
 * @param {View} props.children
 */
export function FormDialog({ title, action, statements = [], onSubmit, onClose, isDangerous, buttons, ...props }) {
  const [isEdited, setEdited] = useState(false);
  const [isHeldOpen, setHeldOpen] = useState(false);
  const submit = useAction(() => onSubmit().then(onClose));
  const onEscape = () => (isEdited && !isHeldOpen ? setHeldOpen(true) : onClose());
  const onInput = () => {
    setEdited(true);
    setHeldOpen(false);
  };
  return html`<${Dialog} title=${title} class=${props.class} onClose=${onClose} onEscape=${onEscape}>
    <form class="stack" onSubmit=${submit.run} onInput=${onInput}>
      ${props.children}
      <${SqlPanel} statements=${statements} />
      <footer class="stack">
        ${props.outcome}
        <${Problem} error=${submit.error} />
        ${isHeldOpen && html`<p class="notice" role="alert">This is not saved. Press Escape again to discard it.</p>`}
        <div class="actions end">
          ${buttons}
          <${Button} onClick=${onClose}>Cancel<//>
          <button class="button ${isDangerous ? "danger" : "primary"}" aria-busy=${submit.isBusy || undefined}>
            ${action}
          </button>
        </div>
      </footer>
    </form>
  <//>`;
}
