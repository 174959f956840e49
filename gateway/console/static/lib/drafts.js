// Keeps what is typed in each form that has `data-draft="KEY"`, and puts it back when that form next shows.
// Only named fields that the user has changed are kept, and never a password or a file.

import { kept } from "./session.js";

/** @typedef {HTMLInputElement & HTMLSelectElement} Control */

const NOT_KEPT = ["password", "file", "hidden"];
const TICKED = ["checkbox", "radio"];

/** @type {(form: HTMLFormElement) => Record<string, string[]> | null} */
const draftOf = (form) => (form.dataset.draft ? kept.get(`draft:${form.dataset.draft}`) : null);
/** @param {HTMLFormElement} form */
export const discardDraft = (form) => form.dataset.draft && kept.set(`draft:${form.dataset.draft}`, null);

/**
 * Gives a function that discards the form's draft, unless more has been typed by then.
 * @param {HTMLFormElement} form
 */
export function draftSent(form) {
  const name = `draft:${form.dataset.draft}`;
  const sent = JSON.stringify(kept.get(name));
  return () => JSON.stringify(kept.get(name)) === sent && kept.set(name, null);
}

/** @type {(form: HTMLFormElement, name: string) => Control[]} */
const controls = (form, name) =>
  /** @type {Control[]} */ ([...form.querySelectorAll("input, textarea, select")]).filter(
    (each) => each.name === name && !NOT_KEPT.includes(each.type),
  );

/** @param {Control} control */
function valuesOf(control) {
  if (TICKED.includes(control.type)) return control.checked ? [control.value] : [];
  return control.options ? [...control.selectedOptions].map((option) => option.value) : [control.value];
}

/** @param {Event} event */
function save({ target }) {
  const { form, name } = /** @type {Control} */ (target);
  if (!form?.dataset.draft || !name || !controls(form, name).length) return;
  kept.set(`draft:${form.dataset.draft}`, { ...draftOf(form), [name]: controls(form, name).flatMap(valuesOf) });
}

/** @param {HTMLFormElement} form */
function restore(form) {
  for (const [name, values] of Object.entries(draftOf(form) ?? {})) {
    const all = controls(form, name);
    const before = all.map((control) => String(valuesOf(control)));
    all.forEach((control, index) => {
      if (TICKED.includes(control.type)) control.checked = values.includes(control.value);
      else if (control.options) for (const option of control.options) option.selected = values.includes(option.value);
      else control.value = values[index] ?? control.value;
    });
    for (const control of all.filter((each, index) => String(valuesOf(each)) !== before[index])) {
      control.closest("details")?.setAttribute("open", "");
      for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
    }
  }
}

export function keepDrafts() {
  /** @type {WeakMap<HTMLFormElement, string | undefined>} */
  const restored = new WeakMap();
  new MutationObserver(() => {
    for (const form of [...document.forms].filter((each) => restored.get(each) !== each.dataset.draft)) {
      restored.set(form, form.dataset.draft);
      restore(form);
    }
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["data-draft"] });
  addEventListener("input", save, true);
  addEventListener("reset", ({ target }) => discardDraft(/** @type {HTMLFormElement} */ (target)), true);
}
